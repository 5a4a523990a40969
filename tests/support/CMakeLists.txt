profd_layer(test_support profd_base GTest::gtest)
target_compile_options(profd_test_support PRIVATE -O0)
# Tests may look into any layer.
target_include_directories(profd_test_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
set_property(SOURCE paths.cc PROPERTY COMPILE_DEFINITIONS
  PROFD_BUILD_DIR="${PROJECT_BINARY_DIR}" PROFD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_subdirectory(api)
