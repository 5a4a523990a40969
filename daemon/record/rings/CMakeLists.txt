profd_stage(capture profd_config profd_records)
