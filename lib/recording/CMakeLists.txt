profd_layer(recording profd_base ZLIB::ZLIB)
