# Any build replays the targets' seeds and findings in one test. The fuzz preset links each target
# with libFuzzer instead.
add_custom_command(OUTPUT sample.so
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -fuse-ld=bfd -o sample.so
          -Wl,-z,noseparate-code,-z,norelro,--hash-style=both,--build-id,--eh-frame-hdr
          -Wl,-soname,linux-vdso.so.1,-e,_start ${CMAKE_CURRENT_SOURCE_DIR}/sample.s
  DEPENDS sample.s)
add_custom_target(fuzz_sample DEPENDS sample.so)

if(NOT PROFD_SANITIZE MATCHES fuzzer)
  profd_test(fuzz_replay_test profd_simulation profd_watch profd_http)
  add_dependencies(fuzz_replay_test fuzz_sample)
  return()
endif()

add_library(fuzz_support STATIC fuzz.cc ../support/paths.cc)
target_link_libraries(fuzz_support PUBLIC profd_base)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(fuzz_support PRIVATE
  PROFD_BUILD_DIR="${PROJECT_BINARY_DIR}" PROFD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_custom_target(fuzzers)

# The later stages are slow to compile and mostly not parsers, so a target names single SOURCES.
function(profd_fuzzer name function)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES")
  configure_file(entry.cc.in ${name}_entry.cc @ONLY)
  list(TRANSFORM arg_SOURCES REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/daemon/\\1.cc")
  file(GLOB sources ${name}.cc ${CMAKE_CURRENT_BINARY_DIR}/${name}_entry.cc ${arg_SOURCES})
  add_executable(fuzz_${name} ${sources})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support ${arg_LIBRARIES})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_library(fuzz_tables STATIC ../../daemon/symbols/jit_name.cc ../../daemon/symbols/symbol_table.cc
            ../../daemon/symbols/table_builder.cc)
target_link_libraries(fuzz_tables PUBLIC profd_base ZLIB::ZLIB)

profd_fuzzer(elf ElfTarget LIBRARIES fuzz_tables profd_binaries PkgConfig::lzma
             SOURCES symbols/elf_* symbols/*_symbols)
profd_fuzzer(perf_map PerfMapTarget LIBRARIES fuzz_tables PkgConfig::xxhash ${IBERTY_LIBRARY}
             SOURCES symbols/demangle symbols/jit_update symbols/jitdump symbols/perf_map)
profd_fuzzer(proc_text ProcTextTarget LIBRARIES fuzz_tables profd_process
             SOURCES symbols/kallsyms triggers/host_files)
profd_fuzzer(records RecordsTarget LIBRARIES profd_process
             SOURCES capture/record_stream capture/ring ../tests/simulation/kernel_records)
profd_fuzzer(segments SegmentsTarget LIBRARIES fuzz_tables profd_buffer
             SOURCES export/filter_advice export/jit_tally export/perf_* store/framing
                     store/segment_file symbols/symbolizer symbols/table_key)
profd_fuzzer(stored_files StoredFilesTarget LIBRARIES fuzz_tables profd_buffer PkgConfig::sqlite
             SOURCES store/age_ledger
                     store/capture store/capture_record store/catalog store/disk store/framing
                     store/segment_file store/segment_index symbols/perf_cache_file)
profd_fuzzer(times TimesTarget)
profd_fuzzer(unwind UnwindTarget LIBRARIES profd_unwind)
profd_fuzzer(webhook WebhookTarget LIBRARIES protobuf::libprotobuf
             SOURCES http/alert_route http/webhook)
add_dependencies(fuzz_elf fuzz_sample)

# It calls a template in libfmt whose symbol clang and GCC name differently.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/daemon/symbols/perf_cache_file.cc
             PROPERTY COMPILE_DEFINITIONS FMT_HEADER_ONLY)
