# Parsing headers is most of a build, so a folder's sources are compiled as one unit. Their private
# names must therefore differ.
function(profd_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PROFD_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# profd_layer(NAME DEPENDENCY...): the sources of the current folder, as library profd_NAME.
#
# Its include path is a folder that holds nothing but a link to the current one. So a source finds
# the headers of its own layer and of those that it depends on, and no others.
function(profd_layer name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(profd_${name} STATIC ${sources})
  profd_compile_together(profd_${name})
  target_link_libraries(profd_${name} PUBLIC profd_flags ${ARGN})

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(link ${PROJECT_BINARY_DIR}/layers/${name}/${folder})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${link} SYMBOLIC)
  target_include_directories(profd_${name} PUBLIC ${PROJECT_BINARY_DIR}/layers/${name})
endfunction()

# profd_test(NAME DEPENDENCY...): the sources of the current folder, as one GoogleTest program.
function(profd_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  profd_compile_together(${name})
  target_link_libraries(${name} PRIVATE profd_test_support GTest::gmock GTest::gtest_main ${ARGN})
  # Optimizing test bodies takes longer than it saves.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  # Its label is its folder in tests/, such as "unit".
  string(REGEX REPLACE "^.*/tests/([^/]+).*" "\\1" label ${CMAKE_CURRENT_SOURCE_DIR})
  gtest_discover_tests(${name} TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 LABELS ${label})
endfunction()

# Adds each folder below the current one that has a CMakeLists.txt.
function(profd_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()
