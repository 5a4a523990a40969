profd_layer(test_api profd_test_support profd_proto)
target_compile_options(profd_test_api PRIVATE -O0)
