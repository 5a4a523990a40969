profd_workload(jit jit.c -fno-omit-frame-pointer)
profd_workload(rejit rejit.c -fno-omit-frame-pointer)

# One library as each linker lays it out. Tests strip copies of them.
foreach(linker bfd gold lld)
  add_library(named_${linker} SHARED named.c)
  target_compile_options(named_${linker} PRIVATE -O1 -g -fno-builtin -Wall -Wextra -Werror)
  target_link_options(named_${linker} PRIVATE -fuse-ld=${linker} LINKER:--build-id)
  add_dependencies(workloads named_${linker})
endforeach()

add_custom_target(symbol_workloads)
add_dependencies(symbol_workloads jit rejit named_bfd named_gold named_lld spin_a spin_b)
