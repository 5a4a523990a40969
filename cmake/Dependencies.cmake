# deploy/install-deps.sh installs all of these.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(Protobuf REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)

pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
foreach(library zstd:libzstd elf:libelf dw:libdw lzma:liblzma sqlite:sqlite3 systemd:libsystemd
        archive:libarchive seccomp:libseccomp xxhash:libxxhash)
  string(REPLACE ":" ";" names ${library})
  list(GET names 0 target)
  list(GET names 1 module)
  pkg_check_modules(${target} REQUIRED IMPORTED_TARGET ${module})
endforeach()
