find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)
profd_stage(api profd_recorder profd_triggers profd_config profd_proto OpenSSL::SSL
            ${GRPC_REFLECTION_LIBRARY})
# Only reflection uses the service's descriptor, so the linker would leave it out.
target_link_options(profd_api INTERFACE
                    LINKER:--undefined=descriptor_table_profd_2fv1_2fprofiler_2eproto)
