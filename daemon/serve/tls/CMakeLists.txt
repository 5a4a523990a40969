profd_stage(tls profd_config OpenSSL::SSL)
