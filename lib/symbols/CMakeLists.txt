profd_layer(symbols profd_recording PkgConfig::xxhash)
