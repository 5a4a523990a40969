find_package(nlohmann_json REQUIRED)

profd_stage(triggers profd_store profd_export nlohmann_json::nlohmann_json)
