profd_layer(waits profd_rings PkgConfig::bpf)

# The BPF programs become one object, which bpf_source.cc embeds.
find_program(BPF_COMPILER NAMES clang-19 clang REQUIRED)
file(GLOB bpf_sources CONFIGURE_DEPENDS bpf/* protocol.h)
set(bpf_object ${CMAKE_CURRENT_BINARY_DIR}/sampler.bpf.o)
add_custom_command(OUTPUT ${bpf_object} DEPENDS ${bpf_sources}
  COMMAND ${BPF_COMPILER} -target bpf -mcpu=v3 -O2 -g -Wall $<$<BOOL:${PROFD_WERROR}>:-Werror>
          -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
          -I${PROJECT_SOURCE_DIR} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} ${bpf_CFLAGS}
          -c ${CMAKE_CURRENT_SOURCE_DIR}/bpf/sampler.bpf.c -o ${bpf_object}
  COMMAND_EXPAND_LISTS)
set_source_files_properties(bpf_source.cc PROPERTIES
  OBJECT_DEPENDS ${bpf_object} COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_BINARY_DIR})
