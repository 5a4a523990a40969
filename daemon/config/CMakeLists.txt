pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
profd_layer(config profd_recording)
target_link_libraries(profd_config PRIVATE PkgConfig::toml)
