# Programs for tests to profile. They land in workloads/ under the build directory.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
add_custom_target(workloads)

# profd_workload(NAME SOURCE COMPILE_OPTION...)
function(profd_workload name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/workloads)
  target_compile_options(${name} PRIVATE -O1 -Wall -Wextra -Werror ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  add_dependencies(workloads ${name})
endfunction()

# Two programs that differ in the name of their hot function: hot_a and hot_b.
foreach(letter a b)
  profd_workload(spin_${letter} spin.c -fno-omit-frame-pointer -DHOT=hot_${letter})
  target_link_options(spin_${letter} PRIVATE LINKER:--build-id)
endforeach()

profd_add_subdirectories()
