profd_stage(binaries profd_process profd_worker PkgConfig::elf PkgConfig::dw PkgConfig::xxhash)
