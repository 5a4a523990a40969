profd_stage(triggers profd_store profd_export)
