foreach(program life crowd shares)
  profd_workload(${program} ${program}.c -fno-omit-frame-pointer -D_GNU_SOURCE)
endforeach()

# Two programs at one fixed address, so that a stale mapping would give a plausible wrong name.
foreach(letter a b)
  profd_workload(fixed_${letter} life.c -fno-omit-frame-pointer -fno-pie -D_GNU_SOURCE
                 -DHOT=fixed_hot_${letter})
  target_link_options(fixed_${letter} PRIVATE -no-pie)
endforeach()

profd_workload(huge_text huge_text.c -fno-pie -D_GNU_SOURCE)
target_link_options(huge_text PRIVATE -no-pie)

foreach(shim scan_shim lock_shim stall_shim trim_shim)
  add_library(${shim} MODULE ${shim}.c)
  target_compile_options(${shim} PRIVATE -O1 -Wall -Wextra -Werror -D_GNU_SOURCE)
  add_dependencies(workloads ${shim})
endforeach()
