profd_stage(unwind profd_binaries)
