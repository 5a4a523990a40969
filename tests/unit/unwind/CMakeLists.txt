profd_test(unit_unwind profd_unwind)
