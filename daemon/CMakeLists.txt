# One folder a stage. Each depends only on those before it.
foreach(stage base config records capture process worker binaries unwind buffer recorder
        store symbols report export triggers tls http api lifecycle)
  add_subdirectory(${stage})
endforeach()

add_executable(profd main.cc)
target_link_libraries(profd PRIVATE profd_lifecycle)

add_executable(profd-worker worker_main.cc)
target_link_libraries(profd-worker PRIVATE profd_symbols)
add_dependencies(profd profd-worker)
