profd_test(waits_e2e)
add_dependencies(waits_e2e profd profctl wait_locks wait_peers wait_pool wait_ledger)
