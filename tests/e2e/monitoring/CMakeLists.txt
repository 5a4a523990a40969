profd_test(monitoring_test)
