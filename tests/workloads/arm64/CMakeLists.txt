# For the arm64 guest of tests/vm.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  return()
endif()
# Its return addresses are signed, and its calls go through a lazy PLT.
profd_workload(paths_signed ../stacks/paths.c -O2 -fno-builtin -fno-optimize-sibling-calls
               -mbranch-protection=pac-ret+leaf+bti)
target_link_options(paths_signed PRIVATE LINKER:--build-id,-z,lazy)

set(programs "")
find_program(NEW_GO go1.26 PATHS ${CMAKE_SYSROOT}/../bin)
foreach(compiler go ${NEW_GO})
  if(compiler)
    cmake_path(GET compiler FILENAME name)
    set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/paths_arm64_${name})
    add_custom_command(OUTPUT ${program} DEPENDS ../stacks/paths.go
      COMMAND ${CMAKE_COMMAND} -E env GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache GOARCH=arm64
              GOPATH=${CMAKE_CURRENT_BINARY_DIR}/go CGO_ENABLED=0
              ${compiler} build -ldflags=-s -o ${program} ../stacks/paths.go
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    list(APPEND programs ${program})
  endif()
endforeach()
add_custom_target(arm64_workloads DEPENDS ${programs})
add_dependencies(arm64_workloads paths_signed spin_a spin_b wait_locks wait_peers wait_pool)
