profd_stage(report profd_records profd_proto ZLIB::ZLIB)
