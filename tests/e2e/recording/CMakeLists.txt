profd_test(recording_e2e)
add_dependencies(recording_e2e profd profctl workloads)
