foreach(program spawner loader throng)
  profd_workload(${program} ${program}.c -D_GNU_SOURCE)
endforeach()

# Copies of it share one fixed address, so that a stale mapping would give a plausible wrong name.
profd_workload(witness witness.c -fno-pie -fno-stack-protector -DPROGRAM)
target_link_options(witness PRIVATE -static -nostdlib -no-pie LINKER:--build-id=sha1)

add_library(witness_library MODULE witness.c)
target_compile_options(witness_library PRIVATE -O1 -Wall -Wextra -Werror)
target_link_options(witness_library PRIVATE LINKER:--build-id=sha1)
add_dependencies(workloads witness_library)
