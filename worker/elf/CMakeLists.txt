find_library(ZYDIS_LIBRARY Zydis REQUIRED)
profd_layer(elf profd_sandbox profd_symbols PkgConfig::elf PkgConfig::dw ${ZYDIS_LIBRARY})
