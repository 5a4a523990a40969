# Runs during installation, after InstallService.cmake, and writes the manual pages.
cmake_path(ABSOLUTE_PATH mandir BASE_DIRECTORY "${prefix}")
foreach(page profctl.1 profd.toml.5 profd.8)
  string(REGEX MATCH ".$" section ${page})
  set(folder "${mandir}/man${section}")
  file(INSTALL DESTINATION "${folder}" TYPE DIRECTORY FILES "")
  message(STATUS "Installing: $ENV{DESTDIR}${folder}/${page}")
  execute_process(
    COMMAND "${source}/deploy/man/generate.sh" "${source}/deploy/man/${page}.in" "${programs}"
            "$ENV{DESTDIR}${folder}/${page}" ${emulator}
    COMMAND_ERROR_IS_FATAL ANY)
  file(CHMOD "$ENV{DESTDIR}${folder}/${page}"
       PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${folder}/${page}")
endforeach()
