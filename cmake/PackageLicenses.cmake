# Copies the licence of each package that has code in a release, and lists their versions.

# A file of each package that is compiled in, where no bundled library stands for it.
set(compiled_in include/boost/version.hpp include/CLI/CLI.hpp include/nlohmann/json.hpp
    ${CPACK_PROFD_MULTIARCH}/libiberty.a)

function(ask_dpkg result)
  execute_process(COMMAND dpkg-query "--admindir=${CPACK_PROFD_SYSROOT}/var/lib/dpkg" ${ARGN}
                  OUTPUT_VARIABLE text OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" lines "${text}")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

function(copy_licenses folder libraries)
  set(patterns libc.so.6 ${libraries})
  list(TRANSFORM patterns PREPEND ${CPACK_PROFD_MULTIARCH}/)
  list(APPEND patterns ${compiled_in})
  list(TRANSFORM patterns PREPEND "*/")
  ask_dpkg(owners --search ${patterns})
  list(FILTER owners EXCLUDE REGEX "^(local )?diversion ")
  list(TRANSFORM owners REPLACE ": .*" "")
  list(REMOVE_DUPLICATES owners)

  file(MAKE_DIRECTORY "${folder}")
  foreach(owner ${owners})
    string(REGEX REPLACE ":.*" "" package ${owner})
    file(COPY_FILE "${CPACK_PROFD_SYSROOT}/usr/share/doc/${package}/copyright"
         "${folder}/${package}")
  endforeach()
  file(COPY /usr/share/common-licenses DESTINATION "${folder}")

  ask_dpkg(rows --show [[--showformat=${Package} ${source:Package} ${source:Version}\n]] ${owners})
  list(JOIN rows "\n" rows)
  file(WRITE "${folder}/README" "\
This release holds code of the packages below. Each has its licence in the file of its name,
where /usr/share/common-licenses means common-licenses in this folder. The libraries are changed
only in where they look for one another. `apt-get source SOURCE=VERSION` gives their source code,
and snapshot.debian.org keeps every version that Debian has had.

PACKAGE SOURCE VERSION
${rows}
")
endfunction()
