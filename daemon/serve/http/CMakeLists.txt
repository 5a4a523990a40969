pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
profd_layer(http profd_http_server profd_tls profd_captures PkgConfig::prometheus)
