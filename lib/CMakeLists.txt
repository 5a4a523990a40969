# What reads a recording. Nothing here knows of the daemon.
foreach(layer base http recording symbols query explain browse output)
  add_subdirectory(${layer})
endforeach()
