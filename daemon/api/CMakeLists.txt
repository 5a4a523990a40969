find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)
profd_stage(api profd_recorder profd_triggers profd_config profd_proto OpenSSL::SSL
            ${GRPC_REFLECTION_LIBRARY})
