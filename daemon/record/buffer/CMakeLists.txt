profd_layer(buffer profd_process)
