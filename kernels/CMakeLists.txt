sievegrad_layer(kernels
  USES sievegrad_core
  SOURCES src/compute_attention.cpp src/compute_blocks.cpp src/compute_checks.cpp
          src/compute_convolution.cpp src/compute_cross_entropy.cpp src/compute_dense.cpp
          src/compute_extremes.cpp src/compute_heads.cpp src/compute_index.cpp
          src/compute_layer_norm.cpp src/compute_masked.cpp src/compute_memory.cpp
          src/compute_optimizer.cpp src/compute_random.cpp src/compute_relu_chain.cpp
          src/compute_sparse.cpp src/compute_sparse_algebra.cpp src/compute_two_of_four.cpp
          src/coordinate_search.cpp src/cuda_loader.cpp src/modules.cpp src/timing.cpp
          src/tuning_table.cpp reference/attention.cpp reference/checks.cpp
          reference/convolution.cpp reference/cross_entropy.cpp reference/elementwise.cpp
          reference/extremes.cpp reference/heads.cpp reference/indexing.cpp
          reference/layer_norm.cpp reference/masked.cpp reference/memory.cpp reference/mending.cpp
          reference/products.cpp reference/reductions.cpp reference/relu_chain.cpp
          reference/selection.cpp reference/sparse_algebra.cpp reference/training.cpp
          reference/two_of_four.cpp)
target_link_libraries(sievegrad_kernels PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

add_subdirectory(cpu)
add_subdirectory(cuda)
