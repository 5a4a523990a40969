profd_test(remote_e2e profd_test_api)
add_dependencies(remote_e2e profd profctl spin_a tall_stack)
