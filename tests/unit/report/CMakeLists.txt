profd_test(report_test profd_export)
