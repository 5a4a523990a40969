profd_layer(query profd_symbols profd_proto)
