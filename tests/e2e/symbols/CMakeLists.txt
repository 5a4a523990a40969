profd_test(e2e_symbols)
add_dependencies(e2e_symbols profd profctl symbol_workloads)
