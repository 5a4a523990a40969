profd_test(unit_lines profd_names)
