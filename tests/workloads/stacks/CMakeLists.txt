# One program with known call paths, built in every way that changes how it is unwound.
# paths_objects(NAME COMPILE_OPTION...)
function(paths_objects name)
  add_library(${name} OBJECT paths.c)
  target_include_directories(${name} PRIVATE ..)
  target_compile_options(${name} PRIVATE -O2 -fPIE -fno-builtin -fno-optimize-sibling-calls
                         -fno-reorder-blocks-and-partition -Wall -Wextra -Werror ${ARGN})
endfunction()
paths_objects(paths_eh_frame_objects -fomit-frame-pointer)
paths_objects(paths_debug_frame_objects -fomit-frame-pointer -g -fno-asynchronous-unwind-tables)
paths_objects(paths_fp_objects -fno-omit-frame-pointer)

add_custom_target(stack_workloads)
add_dependencies(workloads stack_workloads)

# paths_program(NAME OBJECTS LINKER LINK_OPTION...)
function(paths_program name objects linker)
  add_executable(paths_${name} $<TARGET_OBJECTS:paths_${objects}_objects>)
  set_target_properties(paths_${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_options(paths_${name} PRIVATE -fuse-ld=${linker} LINKER:--build-id,-z,lazy ${ARGN})
  add_dependencies(stack_workloads paths_${name})
endfunction()
foreach(linker bfd gold lld)
  paths_program(${linker}_pie eh_frame ${linker} -pie)
  paths_program(${linker}_fixed eh_frame ${linker} -no-pie)
  paths_program(${linker}_static eh_frame ${linker} -static)
endforeach()
paths_program(debug_frame debug_frame bfd -gz)
paths_program(fp fp bfd)
paths_program(no_id eh_frame bfd -Wl,--build-id=none)

profd_workload(stolen_time stolen_time.c)
add_library(stolen_time_library SHARED stolen_time.c)
target_compile_options(stolen_time_library PRIVATE -O1)
add_dependencies(workloads stolen_time_library)
profd_workload(paths_32 paths_32.c -m32 -fno-omit-frame-pointer)
target_link_options(paths_32 PRIVATE -m32 -fuse-ld=bfd)

set(output ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set(go_build ${CMAKE_COMMAND} -E env GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache
    GOPATH=${CMAKE_CURRENT_BINARY_DIR}/go CGO_ENABLED=0 go build)
add_custom_command(OUTPUT ${output}/paths_go ${output}/paths_go_stripped DEPENDS paths.go
  COMMAND ${go_build} -o ${output}/paths_go paths.go
  COMMAND strip -o ${output}/paths_go_stripped ${output}/paths_go
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_command(OUTPUT ${output}/paths_rust DEPENDS paths.rs
  COMMAND rustc -O --edition 2021 -o ${output}/paths_rust paths.rs
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_target(other_language_workloads ALL DEPENDS ${output}/paths_go ${output}/paths_rust)
add_dependencies(stack_workloads paths_32 other_language_workloads)
