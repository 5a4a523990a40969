profd_workload(tall_stack tall_stack.c -fno-omit-frame-pointer)
