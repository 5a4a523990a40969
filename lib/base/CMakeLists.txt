profd_layer(base fmt::fmt spdlog::spdlog PkgConfig::zstd OpenSSL::Crypto Boost::headers absl::time
            absl::strings PkgConfig::icu Threads::Threads)
# The worker takes only a few of these files, and must not link the others' libraries.
set_target_properties(profd_base PROPERTIES UNITY_BUILD OFF)
set_property(SOURCE version.cc PROPERTY COMPILE_DEFINITIONS PROFD_VERSION="${PROJECT_VERSION}")
