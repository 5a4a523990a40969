# Runs before each kind of package is made, and reads what the packager chose.
if(NOT DEFINED PROFD_REVISION)
  set(PROFD_REVISION 1)
endif()
set(CPACK_DEBIAN_PACKAGE_RELEASE ${PROFD_REVISION})
set(CPACK_RPM_PACKAGE_RELEASE ${PROFD_REVISION})

set(name "$ENV{DEBFULLNAME}")
set(address "$ENV{DEBEMAIL}")
if(NOT name)
  set(name "${CPACK_PACKAGE_VENDOR}")
endif()
if(NOT address)
  set(address profd@packages.invalid)
endif()
set(CPACK_PACKAGE_CONTACT "${name} <${address}>")

if("$ENV{DEB_BUILD_OPTIONS}" MATCHES nostrip)
  set(CPACK_PROFD_STRIP "")
endif()

# PackageContents.cmake fills the whole tree, /etc included.
set(CPACK_PACKAGING_INSTALL_PREFIX /)
