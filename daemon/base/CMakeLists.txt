profd_layer(daemon_base profd_base)
