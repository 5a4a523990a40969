add_library(bridge SHARED bridge.c)
target_compile_options(bridge PRIVATE -O1 -fomit-frame-pointer -Wall -Wextra -Werror)
add_dependencies(workloads bridge)
