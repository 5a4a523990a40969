profd_add_subdirectories()
