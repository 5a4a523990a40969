find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} profd/v1/*.proto)
set(sources ${generated}/profd/v1/profiler.grpc.pb.cc)
set(headers ${generated}/profd/v1/profiler.grpc.pb.h)
foreach(proto ${protos})
  string(REGEX REPLACE "\\.proto$" "" stem ${proto})
  list(APPEND sources ${generated}/${stem}.pb.cc)
  list(APPEND headers ${generated}/${stem}.pb.h)
endforeach()

add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I. --cpp_out=${generated} ${protos}
  COMMAND protobuf::protoc -I. --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} profd/v1/profiler.proto
  DEPENDS ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Generating the API's messages and service"
  VERBATIM)

# Generated code is not held to the project's warnings.
add_library(profd_proto STATIC ${sources} ${headers})
target_include_directories(profd_proto SYSTEM PUBLIC ${generated})
target_link_libraries(profd_proto PUBLIC PkgConfig::grpc protobuf::libprotobuf)
if(PROFD_SANITIZE)
  target_compile_options(profd_proto PRIVATE -fsanitize=${PROFD_SANITIZE})
endif()

# The standard health and reflection services.
set(health ${generated}/grpc/health/v1/health)
add_custom_command(
  OUTPUT ${health}.pb.cc ${health}.pb.h ${health}.grpc.pb.cc ${health}.grpc.pb.h
  COMMAND protobuf::protoc -I. --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} grpc/health/v1/health.proto
  DEPENDS grpc/health/v1/health.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)
find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)
add_library(profd_reflection STATIC ${health}.pb.cc ${health}.grpc.pb.cc)
target_link_libraries(profd_reflection PUBLIC profd_proto ${GRPC_REFLECTION_LIBRARY})
# No code refers to these descriptors, so the linker would leave them out.
target_link_options(profd_reflection INTERFACE
  LINKER:--undefined=descriptor_table_profd_2fv1_2fprofiler_2eproto)
if(PROFD_SANITIZE)
  target_compile_options(profd_reflection PRIVATE -fsanitize=${PROFD_SANITIZE})
endif()
