profd_layer(base fmt::fmt spdlog::spdlog PkgConfig::zstd OpenSSL::Crypto Boost::headers absl::time
            absl::strings PkgConfig::icu Threads::Threads)
set_property(SOURCE version.cc PROPERTY COMPILE_DEFINITIONS PROFD_VERSION="${PROJECT_VERSION}")
