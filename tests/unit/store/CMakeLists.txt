profd_test(store_test profd_captures)
