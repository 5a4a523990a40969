# Each layer depends only on those before it.
foreach(layer base config
        record/rings record/process record/containers record/binaries record/unwind
        record/loader record/runtimes record/waits record/buffer record/pipeline
        keep/history keep/symbols keep/captures
        watch
        serve/tls serve/http serve/grpc
        lifecycle)
  add_subdirectory(${layer})
endforeach()

add_executable(profd main.cc)
target_link_libraries(profd PRIVATE profd_lifecycle)
add_dependencies(profd profd-worker)
