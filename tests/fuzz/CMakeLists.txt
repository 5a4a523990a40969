# Any build replays the targets' seeds and findings in one test. The fuzz preset links each target
# with libFuzzer instead.
add_custom_command(OUTPUT sample.so
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -fuse-ld=bfd -o sample.so
          -Wl,-z,noseparate-code,-z,norelro,--hash-style=both,--build-id,--eh-frame-hdr
          -Wl,-soname,linux-vdso.so.1,-e,_start ${CMAKE_CURRENT_SOURCE_DIR}/sample.s
  DEPENDS sample.s)
# With inlined functions, and the first instructions of a program that has musl.
add_custom_command(OUTPUT lines.so
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -fuse-ld=bfd -o lines.so -O2 -g
          -fno-asynchronous-unwind-tables -Wl,-z,noseparate-code,-z,norelro,--build-id,-e,begin
          ${CMAKE_CURRENT_SOURCE_DIR}/lines.c
  DEPENDS lines.c)
add_custom_target(fuzz_sample DEPENDS sample.so lines.so)

if(NOT PROFD_SANITIZE MATCHES fuzzer)
  profd_test(fuzz_replay_test profd_simulation profd_watch profd_http)
  add_dependencies(fuzz_replay_test fuzz_sample)
  return()
endif()

add_library(fuzz_support STATIC fuzz.cc segment_parts.cc ../support/paths.cc)
target_link_libraries(fuzz_support PUBLIC profd_recording)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(fuzz_support PRIVATE
  PROFD_BUILD_DIR="${PROJECT_BINARY_DIR}" PROFD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_custom_target(fuzzers)

# profd_fuzzer(NAME FUNCTION LIBRARY...): NAME.cc, as the program fuzz_NAME.
function(profd_fuzzer name function)
  configure_file(entry.cc.in ${name}_entry.cc @ONLY)
  add_executable(fuzz_${name} ${name}.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}_entry.cc)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

profd_fuzzer(bundle BundleTarget profd_output)
profd_fuzzer(containers ContainersTarget profd_containers)
profd_fuzzer(elf ElfTarget profd_names)
profd_fuzzer(perf_map PerfMapTarget profd_names)
profd_fuzzer(proc_text ProcTextTarget profd_watch)
profd_fuzzer(records RecordsTarget profd_simulation)
profd_fuzzer(runtimes RuntimesTarget profd_runtimes)
profd_fuzzer(segments SegmentsTarget profd_output)
profd_fuzzer(stored_files StoredFilesTarget profd_captures)
profd_fuzzer(times TimesTarget)
profd_fuzzer(unwind UnwindTarget profd_unwind)
profd_fuzzer(webhook WebhookTarget profd_http)
add_dependencies(fuzz_elf fuzz_sample)

# It calls fmt::format_to, a template in libfmt whose symbol clang and GCC name differently.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/lib/output/perf_cache_file.cc
             TARGET_DIRECTORY profd_output PROPERTY COMPILE_DEFINITIONS FMT_HEADER_ONLY)
