profd_test(e2e_lines)
add_dependencies(e2e_lines profd profctl)
