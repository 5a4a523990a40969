cmake_minimum_required(VERSION 3.25)
project(profd VERSION 0.2.0 LANGUAGES C CXX)

option(PROFD_BUILD_TESTS "Build the tests, their workloads and the benchmarks" OFF)
option(PROFD_WERROR "Treat compiler warnings as errors" OFF)
option(PROFD_UNITY "Compile each folder as one unit. Turn it off for clangd and quick edits" ON)
set(PROFD_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(proto)
add_subdirectory(lib)
add_subdirectory(worker)
add_subdirectory(daemon)
add_subdirectory(client)
include(cmake/Install.cmake)
include(cmake/Package.cmake)

if(PROFD_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
