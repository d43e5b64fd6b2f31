target_sources(sievegrad_kernels PRIVATE cpu_backend.cpp)
