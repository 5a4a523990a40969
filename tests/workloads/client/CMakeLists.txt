add_library(clock_ahead MODULE clock_ahead.c)
target_compile_options(clock_ahead PRIVATE -Wall -Wextra -Werror)
add_dependencies(workloads clock_ahead)
