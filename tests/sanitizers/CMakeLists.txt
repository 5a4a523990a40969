# Every program of the asan and tsan builds gets the hooks. Others define them only for the linter.
add_library(sanitizer_hooks OBJECT EXCLUDE_FROM_ALL options.cc shared_log.cc)
target_compile_options(sanitizer_hooks PRIVATE -Wall -Wextra -Werror)
add_executable(sanitizer_canary canary.cc)
target_link_libraries(sanitizer_canary PRIVATE profd_sandbox)
set_target_properties(sanitizer_canary PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
if(NOT PROFD_SANITIZE OR PROFD_SANITIZE MATCHES fuzzer)
  set_target_properties(sanitizer_canary PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()
target_link_libraries(profd_flags INTERFACE $<TARGET_OBJECTS:sanitizer_hooks>)

# Unoptimized and instrumented, these would not keep up with the kernel. The rest builds faster so.
foreach(layer base recording symbols elf names daemon_base rings process binaries unwind buffer
        pipeline symbol_store)
  target_compile_options(profd_${layer} PRIVATE -O1)
endforeach()
if(PROFD_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_link_options(profd_flags INTERFACE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/tsan_symbols.map)
  target_include_directories(profd_proto SYSTEM PUBLIC tsan_include)
  # Asio has fences, which the sanitizer cannot follow. The locks beside them are enough for it.
  foreach(layer http_server grpc)
    target_compile_options(profd_${layer} PUBLIC -Wno-tsan)
  endforeach()
endif()

function(expect_report place fault report)
  set(name sanitizers.Reports.${fault}In${place}FailsTheTest)
  add_test(NAME ${name} COMMAND sh -c "\"$0\" ${place} ${fault}; echo status $?"
                                $<TARGET_FILE:sanitizer_canary>)
  set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION "${report}.*status 66" TIMEOUT 300)
endfunction()
foreach(place Child Worker)
  expect_report(${place} UseAfterFree heap-use-after-free)
  if(PROFD_SANITIZE MATCHES undefined)
    expect_report(${place} Overflow "signed integer overflow")
  endif()
endforeach()
if(PROFD_SANITIZE MATCHES address)
  expect_report(Child Leak "detected memory leaks")
elseif(PROFD_SANITIZE MATCHES thread)
  expect_report(Child Race "data race")
endif()
