# What reads a recording. Nothing here knows of the daemon.
foreach(layer base recording symbols query output)
  add_subdirectory(${layer})
endforeach()
