profd_test(report_test profd_output)
