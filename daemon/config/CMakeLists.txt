profd_stage(config profd_base)
