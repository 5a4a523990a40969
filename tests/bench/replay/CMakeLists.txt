add_executable(bench_replay replay.cc real_stacks.cc)
target_link_libraries(bench_replay PRIVATE profd_simulation)
