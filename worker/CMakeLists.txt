# The sandbox, and every parser that runs in it.
foreach(layer sandbox elf names)
  add_subdirectory(${layer})
endforeach()

# The daemon takes only a few of their files, and must not link the others' libraries.
set_target_properties(profd_sandbox profd_elf profd_names PROPERTIES UNITY_BUILD OFF)

add_executable(profd-worker main.cc)
target_link_libraries(profd-worker PRIVATE profd_names)
