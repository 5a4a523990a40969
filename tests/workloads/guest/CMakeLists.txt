# For tests/vm, whose guest is x86-64.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  profd_workload(guest_load guest_load.c -fno-omit-frame-pointer)
  profd_workload(guest_service guest_service.c -fno-omit-frame-pointer)
  profd_workload(guest_stall guest_stall.c -D_GNU_SOURCE -fomit-frame-pointer)
endif()
