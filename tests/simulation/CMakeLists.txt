profd_layer(simulation profd_pipeline profd_test_support)
target_include_directories(profd_simulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
