profd_stage(worker profd_base PkgConfig::seccomp)
