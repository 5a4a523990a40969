profd_test(e2e_stacks)
add_dependencies(e2e_stacks stack_workloads)
