profd_test(unit_base profd_base)
