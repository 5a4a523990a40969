profd_layer(client profd_output profd_http_server)

add_executable(profctl main.cc)
target_link_libraries(profctl PRIVATE profd_client)
