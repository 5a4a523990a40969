profd_stage(export profd_symbols profd_report PkgConfig::archive)
