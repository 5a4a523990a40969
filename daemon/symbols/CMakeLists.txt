profd_stage(symbols profd_binaries profd_buffer PkgConfig::lzma)
