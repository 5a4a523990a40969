profd_test(client_e2e)
add_dependencies(client_e2e profd profctl spin_a spin_b clock_ahead)
