profd_layer(binaries profd_process profd_elf)
