find_package(GTest REQUIRED)
include(GoogleTest)
profd_add_subdirectories()
