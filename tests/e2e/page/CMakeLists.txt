profd_test(page_test profd_output profd_symbol_store nlohmann_json::nlohmann_json)
add_dependencies(page_test profd profctl demo_load hostile_names mixed_load spin_a wait_locks)
