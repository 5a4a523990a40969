profd_layer(lifecycle profd_grpc profd_http PkgConfig::systemd)
