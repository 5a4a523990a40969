profd_stage(report profd_base ZLIB::ZLIB)
