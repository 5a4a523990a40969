profd_layer(history profd_config PkgConfig::sqlite)
