profd_layer(loader profd_daemon_base PkgConfig::bpf)

find_program(BPF_COMPILER NAMES clang-19 clang REQUIRED)

# profd_embed_bpf(NAME SOURCE): compiles bpf/NAME.bpf.c for PROFD_EMBED_BPF(NAME) in SOURCE.
function(profd_embed_bpf name source)
  set(record ${PROJECT_SOURCE_DIR}/daemon/record)
  file(GLOB inputs CONFIGURE_DEPENDS ${record}/*/bpf/* ${record}/*/protocol.h)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
  set(machine -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    set(machine -D__aarch64__ --sysroot=${CMAKE_SYSROOT}/
                -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
  endif()
  add_custom_command(OUTPUT ${object} DEPENDS ${inputs}
    COMMAND ${BPF_COMPILER} -target bpf -mcpu=v3 -O2 -g -Wall $<$<BOOL:${PROFD_WERROR}>:-Werror>
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
            -I${PROJECT_SOURCE_DIR} ${machine} ${bpf_CFLAGS}
            -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf/${name}.bpf.c -o ${object}
    COMMAND_EXPAND_LISTS)
  set_source_files_properties(${source} PROPERTIES
    OBJECT_DEPENDS ${object} COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_BINARY_DIR})
endfunction()
