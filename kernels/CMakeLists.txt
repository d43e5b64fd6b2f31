sievegrad_layer(kernels
  USES sievegrad_core
  SOURCES src/compute_convolution.cpp src/compute_dense.cpp src/compute_index.cpp
          src/compute_memory.cpp
          src/compute_optimizer.cpp src/compute_random.cpp src/compute_sparse.cpp
          src/cuda_loader.cpp src/fused.cpp src/meta_backend.cpp src/modules.cpp
          reference/elementwise.cpp reference/indexing.cpp reference/memory.cpp
          reference/patches.cpp reference/products.cpp reference/reductions.cpp
          reference/two_of_four.cpp)
target_link_libraries(sievegrad_kernels PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

add_subdirectory(cpu)
target_sources(sievegrad_kernels PRIVATE src/compute_blocks.cpp src/descent.cpp src/tuning_table.cpp)
add_subdirectory(cuda)
