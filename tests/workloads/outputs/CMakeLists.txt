profd_workload(hostile_names hostile_names.c -fno-omit-frame-pointer)
profd_workload(mixed_load mixed_load.c -fno-omit-frame-pointer)

# `go tool pprof` disassembles only programs that are loaded at a fixed address.
profd_workload(spin_fixed ../spin.c -fno-omit-frame-pointer -fno-pie -DHOT=hot_a)
target_link_options(spin_fixed PRIVATE -no-pie LINKER:--build-id)
