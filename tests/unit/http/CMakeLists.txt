profd_test(http_test profd_http)
