add_library(profd_simulated_host STATIC simulated_host.cc simulated_week.cc)
target_link_libraries(profd_simulated_host PUBLIC profd_test_support profd_symbol_store profd_buffer
                      profd_output)

foreach(name bench_explain bench_history bench_page bench_scale bench_top)
  add_executable(${name} ${name}.cc)
  target_link_libraries(${name} PRIVATE profd_simulated_host)
  add_dependencies(${name} profd profctl throng)
endforeach()
