# Runs in CPack, once for each kind of package, and fills the folder that it packs.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/PackageLibraries.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/PackageLicenses.cmake)

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(build "${CPACK_PROFD_BUILD}")
set(programs profd profd-worker profctl)
list(TRANSFORM programs PREPEND bin/ OUTPUT_VARIABLE built)
list(TRANSFORM programs PREPEND release- OUTPUT_VARIABLE launchers)
foreach(file ${built} ${launchers} release-shop)
  if(NOT EXISTS "${build}/${file}")
    # The space keeps CMake from wrapping the line.
    message(FATAL_ERROR " ${build}/${file} is missing; run: cmake --build ${build}")
  endif()
endforeach()

set(stage "${CPACK_TEMPORARY_DIRECTORY}")
if(NOT stage MATCHES /_CPack_Packages/)
  message(FATAL_ERROR "\"${stage}\" is not CPack's own folder, and this script would change it.")
endif()

# The archive runs from anywhere, but its unit has to name a place.
set(prefix /usr)
if(CPACK_GENERATOR STREQUAL TGZ)
  set(prefix /usr/local)
endif()
set(top "${stage}${prefix}")
set(private "${top}/lib/profd")

# Naming the component spares install_manifest.txt, which `sudo cmake --install` leaves to root.
run(${CMAKE_COMMAND} -E env "DESTDIR=${stage}"
    ${CMAKE_COMMAND} --install "${build}" --prefix ${prefix} --component Unspecified)
file(REMOVE "${build}/install_manifest_Unspecified.txt")
file(GLOB pages "${top}/share/man/man*/*")
run(gzip -9n ${pages})

file(MAKE_DIRECTORY "${private}")
foreach(program ${programs})
  file(RENAME "${top}/bin/${program}" "${private}/${program}")
  file(COPY_FILE "${build}/release-${program}" "${top}/bin/${program}")
  if(CPACK_PROFD_STRIP)
    run("${CPACK_PROFD_STRIP}" "${private}/${program}" "${top}/bin/${program}")
  endif()
endforeach()
bundle_libraries("${private}" "${programs}" libraries)
bundle_glibc("${private}" "${programs}")
copy_licenses("${top}/share/doc/profd/licenses" "${libraries}")

file(COPY "${CPACK_PROFD_SOURCE}/deploy/quickstart.sh" DESTINATION "${private}/demo")
file(COPY_FILE "${build}/release-shop" "${private}/demo/shop")
file(CREATE_LINK ../lib/profd/demo/quickstart.sh "${top}/bin/profd-quickstart" SYMBOLIC)

if(CPACK_GENERATOR STREQUAL DEB)
  # Where Debian's zsh looks.
  file(RENAME "${top}/share/zsh/site-functions" "${top}/share/zsh/vendor-completions")
elseif(CPACK_GENERATOR STREQUAL TGZ)
  foreach(folder bin lib share)
    file(RENAME "${top}/${folder}" "${stage}/${folder}")
  endforeach()
  file(REMOVE_RECURSE "${stage}/usr" "${stage}/etc")
endif()
# Whatever the packager's umask.
run(chmod -R u=rwX,go=rX "${stage}")
