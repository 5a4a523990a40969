if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The base directory lets checkouts in different places share objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE_PROGRAM})
endif()

# Flags for the project's own code; test workloads choose their own.
add_library(profd_flags INTERFACE)
target_compile_options(profd_flags INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fstack-protector-strong
  $<$<BOOL:${PROFD_WERROR}>:-Werror>)
# GCC takes a source that a unity file includes for a header.
target_compile_options(profd_flags INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these falsely inside std::string, std::optional and std::variant.
  target_compile_options(profd_flags INTERFACE -Wno-restrict -Wno-maybe-uninitialized)
endif()
target_link_options(profd_flags INTERFACE LINKER:--as-needed LINKER:-z,relro,-z,now)

if(PROFD_SANITIZE)
  target_compile_options(profd_flags INTERFACE
    -fsanitize=${PROFD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(profd_flags INTERFACE -fsanitize=${PROFD_SANITIZE})
endif()
