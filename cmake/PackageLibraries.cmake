# Copies the libraries that a release needs. deploy/launcher.c says when its glibc is used.
find_program(PATCHELF patchelf REQUIRED)

# What the programs use of glibc, and what the host's modules may. Its parts work only with others
# of their own version.
set(glibc_parts libc.so.6 libm.so.6 libanl.so.1 libdl.so.2 libnsl.so.1 libpthread.so.0
    libresolv.so.2 librt.so.1 libutil.so.1
    libnss_compat.so.2 libnss_dns.so.2 libnss_files.so.2 libnss_hesiod.so.2)

function(ask_patchelf question file result)
  execute_process(COMMAND ${PATCHELF} ${question} "${file}" OUTPUT_VARIABLE lines
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" lines "${lines}")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

function(copy_library name folder)
  foreach(place usr/lib lib)
    set(file "${CPACK_PROFD_SYSROOT}/${place}/${CPACK_PROFD_MULTIARCH}/${name}")
    if(EXISTS "${file}")
      file(COPY_FILE "${file}" "${folder}/${name}")
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "${file} is missing. A release takes only the distribution's libraries.")
endfunction()

# Each file gets a RUNPATH of its own. An RPATH would also apply to the host's libraries, and
# LD_LIBRARY_PATH to the commands that profd runs.
function(bundle_libraries folder programs result)
  set(waiting ${programs})
  set(libraries "")
  while(waiting)
    list(POP_FRONT waiting file)
    execute_process(COMMAND ${PATCHELF} --set-rpath $ORIGIN "${folder}/${file}"
                    COMMAND_ERROR_IS_FATAL ANY)
    ask_patchelf(--print-needed "${folder}/${file}" needed)
    list(FILTER needed EXCLUDE REGEX "^ld-linux")
    list(REMOVE_ITEM needed ${glibc_parts} ${libraries})
    foreach(library ${needed})
      copy_library(${library} "${folder}")
    endforeach()
    list(APPEND libraries ${needed})
    list(APPEND waiting ${needed})
  endwhile()
  set(${result} ${libraries} PARENT_SCOPE)
endfunction()

function(bundle_glibc folder programs)
  ask_patchelf(--print-interpreter "${folder}/profd" loader)
  cmake_path(GET loader FILENAME loader)
  file(MAKE_DIRECTORY "${folder}/glibc/as")
  foreach(part ${loader} ${glibc_parts})
    copy_library(${part} "${folder}/glibc")
  endforeach()
  foreach(program ${programs})
    file(CREATE_LINK ../${loader} "${folder}/glibc/as/${program}" SYMBOLIC)
  endforeach()
  # profd looks for its worker beside /proc/self/exe, which is then the loader.
  file(CREATE_LINK ../../../bin/profd-worker "${folder}/glibc/profd-worker" SYMBOLIC)
endfunction()
