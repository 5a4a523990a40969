profd_stage(process profd_records)
