profd_layer(unwind profd_binaries)
