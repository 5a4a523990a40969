# The release: `cmake --build BUILD --target package`. docs/install.md says how it is laid out.

# The programs that only a release has. They are static, so as to run on any host.
function(profd_release_program name source)
  add_executable(release-${name} ${source})
  set_target_properties(release-${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_options(release-${name} PRIVATE -O2 -Wall -Wextra)
  target_link_options(release-${name} PRIVATE -static-pie -pthread)
  add_dependencies(profd release-${name})
endfunction()

foreach(program profd profd-worker profctl)
  profd_release_program(${program} deploy/launcher.c)
  target_compile_definitions(release-${program} PRIVATE _GNU_SOURCE PROGRAM="${program}")
endforeach()
profd_release_program(shop deploy/demo_load.c)

# CPack passes on only the variables whose names start like these.
set(CPACK_PROFD_SOURCE ${PROJECT_SOURCE_DIR})
set(CPACK_PROFD_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PROFD_SYSROOT "${CMAKE_SYSROOT}")
set(CPACK_PROFD_MULTIARCH ${CMAKE_LIBRARY_ARCHITECTURE})
set(CPACK_PROFD_STRIP ${CMAKE_STRIP})
set(CPACK_INSTALL_CMAKE_PROJECTS "")
set(CPACK_INSTALL_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/PackageContents.cmake)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/PackageOptions.cmake)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_GENERATOR TGZ DEB RPM)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME profd-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR "profd developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "flight recorder for CPU profiles")
set(CPACK_PACKAGE_DESCRIPTION [[
profd samples every CPU all the time and keeps the recent past in memory and
on disk. After a spike, profctl gives the profile of it as perf.data, pprof,
folded stacks or a flame graph.]])

string(REPLACE x86_64 amd64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${CPACK_DEBIAN_PACKAGE_ARCHITECTURE})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.54), passwd")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdebuginfod1, linux-perf")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/deb/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_LICENSE "See /usr/share/doc/profd/licenses")
# The bundled libraries are not for other packages, and the host's are not needed.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${PROJECT_SOURCE_DIR}/deploy/rpm/post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${PROJECT_SOURCE_DIR}/deploy/rpm/preun)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${PROJECT_SOURCE_DIR}/deploy/rpm/postun)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/profd/profd.toml")
# Folders that belong to other packages.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    lib/systemd lib/systemd/system lib/sysusers.d
    share/man share/man/man1 share/man/man5 share/man/man8)
list(TRANSFORM CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION PREPEND /usr/)
# rpmbuild is to leave the files as they are, and to claim no build ID that the host may have too.
set(CPACK_RPM_SPEC_MORE_DEFINE [[
%define __os_install_post %{nil}
%define _build_id_links none
%define _binary_payload w6.gzdio]])

include(CPack)
