profd_layer(process profd_rings)
