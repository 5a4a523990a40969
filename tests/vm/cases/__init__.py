"""One module a case. Each has run(guest), and may set FULL and KERNEL_ARGUMENTS."""
