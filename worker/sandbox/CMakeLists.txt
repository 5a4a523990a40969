profd_layer(sandbox profd_base PkgConfig::seccomp)
