add_test(NAME e2e_install.PagesAndCompletionsWorkFromAPrivatePrefix
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR})
set_tests_properties(e2e_install.PagesAndCompletionsWorkFromAPrivatePrefix PROPERTIES TIMEOUT 300)

set(packages ${CMAKE_CURRENT_BINARY_DIR}/packages)
add_test(NAME e2e_install.FullRelease.IsMade
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make_release.sh ${PROJECT_BINARY_DIR} ${packages})
set_tests_properties(e2e_install.FullRelease.IsMade PROPERTIES TIMEOUT 900 FIXTURES_SETUP release)

# profd_release_test(NAME DEBIAN_RELEASE SCRIPT): runs the script in a fresh minimal root.
function(profd_release_test name release script)
  add_test(NAME e2e_install.FullRelease.${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${packages} ${release})
  set_tests_properties(e2e_install.FullRelease.${name} PROPERTIES
                       TIMEOUT 900 FIXTURES_REQUIRED release)
endfunction()

profd_release_test(QuietRunsOnDebian11 bullseye archive.sh)
profd_release_test(QuietRunsOnDebian12 bookworm archive.sh)
profd_release_test(QuietRunsOnDebian13 trixie archive.sh)
profd_release_test(RpmInstallsUpgradesAndRemoves bullseye rpm.sh)
