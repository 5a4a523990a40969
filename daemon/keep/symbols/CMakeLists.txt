find_library(IBERTY_LIBRARY iberty REQUIRED)
profd_stage(symbols profd_binaries profd_store PkgConfig::lzma ZLIB::ZLIB ${IBERTY_LIBRARY})
