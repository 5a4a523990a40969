find_package(nlohmann_json REQUIRED)
profd_test(outputs_test profd_output nlohmann_json::nlohmann_json)
add_dependencies(outputs_test profd profctl hostile_names mixed_load spin_a spin_fixed)
