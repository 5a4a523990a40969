profd_test(unit_worker profd_sandbox)
