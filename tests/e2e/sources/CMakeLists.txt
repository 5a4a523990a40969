profd_test(sources_e2e profd_symbol_store profd_output)
add_dependencies(sources_e2e profd profctl spin_a spin_b)
