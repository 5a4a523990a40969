profd_layer(watch profd_captures)
