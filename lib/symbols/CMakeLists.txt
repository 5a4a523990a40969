profd_layer(symbols profd_recording PkgConfig::xxhash)

# The worker takes only these. The rest would bring it libraries, each of which slows every fork.
set_source_files_properties(file_digest.cc line_table.cc symbol_table.cc table_builder.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
