profd_layer(pipeline profd_unwind profd_buffer)
