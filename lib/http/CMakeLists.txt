profd_layer(http_server profd_base OpenSSL::SSL)
