profd_test(e2e_runtimes)
add_dependencies(e2e_runtimes profd profctl bridge)
