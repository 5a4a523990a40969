profd_test(history_e2e_test)
add_dependencies(history_e2e_test profd profctl spin_a)

# 200 rounds take longer than other tests may.
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/timeouts.cmake)
