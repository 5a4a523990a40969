# What `cmake --install` and the package hold. docs/operations.md lists the paths.
include(GNUInstallDirs)

install(TARGETS profd profd-worker profctl)
install(FILES systemd/profd.sysusers DESTINATION lib/sysusers.d RENAME profd.conf)
install(FILES config/profd.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/profd)
install(DIRECTORY proto/profd DESTINATION ${CMAKE_INSTALL_DATADIR}/profd/proto)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

install(FILES deploy/completions/profctl.bash RENAME profctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES deploy/completions/profd.bash RENAME profd
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES deploy/completions/profctl.zsh RENAME _profctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES deploy/completions/profctl.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

# The unit and the config depend on the prefix, which `cmake --install --prefix` gives only then.
install(CODE "set(source [[${PROJECT_SOURCE_DIR}]])\nset(bindir [[${CMAKE_INSTALL_BINDIR}]])")
install(SCRIPT cmake/InstallService.cmake)

# The pages are made from the programs' own --help, so the programs must run here.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_target(man_pages ALL)
  foreach(page profctl.1 profd.toml.5 profd.8)
    set(made ${PROJECT_BINARY_DIR}/man/${page})
    add_custom_command(OUTPUT ${made}
      COMMAND deploy/man/generate.sh deploy/man/${page}.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${made}
      DEPENDS profd profctl config/profd.toml
              deploy/man/${page}.in deploy/man/generate.sh deploy/man/help-to-roff.awk
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
    target_sources(man_pages PRIVATE ${made})
    string(REGEX MATCH ".$" section ${page})
    install(FILES ${made} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  endforeach()
endif()
