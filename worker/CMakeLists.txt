# The sandbox, and every parser that runs in it.
foreach(layer sandbox elf names)
  add_subdirectory(${layer})
endforeach()

add_executable(profd-worker main.cc)
target_link_libraries(profd-worker PRIVATE profd_names)
