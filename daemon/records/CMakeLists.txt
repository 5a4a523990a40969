profd_stage(records profd_base)
