profd_stage(store profd_buffer PkgConfig::sqlite ZLIB::ZLIB)
