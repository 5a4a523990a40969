profd_test(config_test profd_config)
