profd_test(client_test profd_client)
