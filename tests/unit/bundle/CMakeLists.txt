profd_test(unit_bundle profd_output)
