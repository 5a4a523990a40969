profd_test(unit_unwind profd_unwind profd_symbol_store)
# It uses the names of another architecture.
set_source_files_properties(stepper_arm64.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
