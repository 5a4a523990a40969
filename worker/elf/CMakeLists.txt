profd_layer(elf profd_sandbox profd_symbols PkgConfig::elf PkgConfig::dw)
