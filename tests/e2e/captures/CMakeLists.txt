profd_test(captures_e2e_test)
add_dependencies(captures_e2e_test profd profctl spin_a)
