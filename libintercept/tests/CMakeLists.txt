# Programs that know nothing of libintercept, for the Python tests and the benchmarks to preload it into.
add_library(cuda_program INTERFACE)
target_include_directories(cuda_program INTERFACE ../src)
target_link_libraries(cuda_program INTERFACE nvidia_headers sim_cuda)

add_executable(workload workload.c)
target_link_libraries(workload PRIVATE cuda_program)
