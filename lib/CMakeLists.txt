# What reads a recording. Nothing here knows of the daemon.
foreach(layer base recording symbols query explain output)
  add_subdirectory(${layer})
endforeach()
