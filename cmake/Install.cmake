# What `cmake --install` and the package hold. docs/install.md lists the paths.
include(GNUInstallDirs)

install(TARGETS profd profd-worker profctl)
install(FILES systemd/profd.sysusers DESTINATION lib/sysusers.d RENAME profd.conf)
install(FILES config/profd.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/profd)
install(DIRECTORY proto/profd DESTINATION ${CMAKE_INSTALL_DATADIR}/profd/proto)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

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

# The pages are made from the programs' own --help, so the programs must run here. Making them during
# installation lets any build that has the programs be installed, whichever targets it named.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  install(CODE "set(programs [[${CMAKE_RUNTIME_OUTPUT_DIRECTORY}]])
                set(emulator [[${CMAKE_CROSSCOMPILING_EMULATOR}]])
                set(mandir [[${CMAKE_INSTALL_MANDIR}]])")
  install(SCRIPT cmake/InstallPages.cmake)
endif()
