profd_test(overload_e2e profd_simulated_host)
add_dependencies(overload_e2e profd profctl spin_a throng lock_shim stall_shim trim_shim)
