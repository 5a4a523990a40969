profd_layer(browse profd_explain)
