# Without frame pointers, so that only unwinding finds the callers.
foreach(name locks peers pool ledger)
  profd_workload(wait_${name} ${name}.c -D_GNU_SOURCE -fomit-frame-pointer)
endforeach()
