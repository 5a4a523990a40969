find_library(IBERTY_LIBRARY iberty REQUIRED)
profd_layer(names profd_elf PkgConfig::lzma PkgConfig::zstd ${IBERTY_LIBRARY})
