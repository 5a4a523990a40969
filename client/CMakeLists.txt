profd_stage(client profd_base profd_binaries profd_proto profd_report OpenSSL::Crypto)
target_include_directories(profd_client PUBLIC ${PROJECT_SOURCE_DIR})

add_executable(profctl main.cc)
target_link_libraries(profctl PRIVATE profd_client)
