profd_test(deploy_test)
