profd_stage(api profd_recorder profd_triggers profd_config profd_proto profd_reflection OpenSSL::SSL)
