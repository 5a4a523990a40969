profd_test(api_test profd_grpc)
