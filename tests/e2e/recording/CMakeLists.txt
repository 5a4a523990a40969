profd_test(recording_e2e profd_recording)
add_dependencies(recording_e2e profd profctl workloads)
