# profd_stage(NAME DEPENDENCY...): the sources of the current folder, as library profd_NAME.
function(profd_stage name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  if(sources)
    add_library(profd_${name} STATIC ${sources})
    target_link_libraries(profd_${name} PUBLIC profd_flags ${ARGN})
  else()
    add_library(profd_${name} INTERFACE)
    target_link_libraries(profd_${name} INTERFACE profd_flags ${ARGN})
  endif()
endfunction()

# profd_test(NAME DEPENDENCY...): the sources of the current folder, as one GoogleTest program.
function(profd_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE profd_test_support GTest::gmock GTest::gtest_main ${ARGN})
  # Optimizing test bodies takes longer than it saves.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  gtest_discover_tests(${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300)
endfunction()

# Adds each folder below the current one that has a CMakeLists.txt.
function(profd_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()
