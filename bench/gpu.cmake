# Built by `make gpu-check`.
if(TARGET sievegrad_cuda)
  find_package(CUDAToolkit REQUIRED QUIET)
  add_executable(gpu_layer_bench EXCLUDE_FROM_ALL
                 ${CMAKE_CURRENT_LIST_DIR}/gpu_layer.cpp ${CMAKE_CURRENT_LIST_DIR}/gpu_peers.cpp)
  target_link_libraries(gpu_layer_bench PRIVATE
    sievegrad nlohmann_json::nlohmann_json CUDA::cudart_static CUDA::cublas CUDA::cusparse)
  add_dependencies(gpu_layer_bench sievegrad_cuda)
endif()
