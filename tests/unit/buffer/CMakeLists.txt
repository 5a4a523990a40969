profd_test(unit_buffer profd_buffer)
