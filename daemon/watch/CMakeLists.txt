profd_layer(watch profd_captures profd_process)
