profd_test(browse_test profd_output)
