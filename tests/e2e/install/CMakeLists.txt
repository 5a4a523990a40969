add_test(NAME e2e_install.PagesAndCompletionsWorkFromAPrivatePrefix
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR})
set_tests_properties(e2e_install.PagesAndCompletionsWorkFromAPrivatePrefix PROPERTIES TIMEOUT 300)
