profd_workload(demo_load ${PROJECT_SOURCE_DIR}/deploy/demo_load.c -fno-omit-frame-pointer -g)
