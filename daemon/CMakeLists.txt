# One folder a stage. Each depends only on those before it.
foreach(stage base config records capture process worker binaries unwind buffer recorder
        store symbols report export triggers http api)
  add_subdirectory(${stage})
endforeach()
