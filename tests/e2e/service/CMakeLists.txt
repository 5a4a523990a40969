profd_test(service_e2e profd_test_api)
add_dependencies(service_e2e profd profctl spin_a tall_stack)
