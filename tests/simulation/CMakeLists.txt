profd_stage(simulation profd_recorder)
target_include_directories(profd_simulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
