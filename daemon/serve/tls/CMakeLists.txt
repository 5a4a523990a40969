profd_layer(tls profd_config OpenSSL::SSL)
