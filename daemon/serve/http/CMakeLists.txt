find_package(nlohmann_json REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
profd_stage(http profd_tls profd_proto PkgConfig::prometheus nlohmann_json::nlohmann_json)
