profd_stage(api profd_recorder profd_triggers)
