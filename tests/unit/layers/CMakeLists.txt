profd_test(unit_layers nlohmann_json::nlohmann_json)
add_dependencies(unit_layers profctl profd)
