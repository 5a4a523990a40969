profd_test(explain_e2e)
add_dependencies(explain_e2e profd profctl demo_load)

set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/timeouts.cmake)
