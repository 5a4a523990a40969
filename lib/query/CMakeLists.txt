find_package(nlohmann_json REQUIRED)
profd_stage(export profd_symbols profd_report PkgConfig::archive nlohmann_json::nlohmann_json)
