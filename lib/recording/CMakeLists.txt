profd_stage(buffer profd_config profd_process)
