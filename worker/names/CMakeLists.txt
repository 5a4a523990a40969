find_library(IBERTY_LIBRARY iberty REQUIRED)
profd_layer(names profd_elf PkgConfig::lzma ${IBERTY_LIBRARY})
