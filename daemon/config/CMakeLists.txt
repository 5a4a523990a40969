pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
profd_stage(config profd_base)
target_link_libraries(profd_config PRIVATE PkgConfig::toml)
