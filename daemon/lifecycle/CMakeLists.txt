profd_stage(lifecycle profd_api profd_http PkgConfig::systemd)
