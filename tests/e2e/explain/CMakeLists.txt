profd_test(explain_e2e)
add_dependencies(explain_e2e profd profctl demo_load)
