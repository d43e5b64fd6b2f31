# Compares the backend of SIEVEGRAD_TEST_DEVICE with the reference. The cases stay small, so that an
# emulated device can run them.
sievegrad_test(kernels
  USES sievegrad_core sievegrad_kernels
  SOURCES attention_test.cpp block_cases.cpp block_products_test.cpp
          conformance.cpp elementwise_test.cpp extremes_test.cpp heads_test.cpp indexing_test.cpp
          layer_norm_test.cpp masked_test.cpp sparse_algebra_test.cpp products_test.cpp
          reductions_test.cpp reference_test.cpp sparse_cases.cpp convolution_test.cpp
          tiled_attention_test.cpp training_test.cpp two_of_four_cases.cpp two_of_four_test.cpp)
set_tests_properties(kernels PROPERTIES LABELS device)

# The CPU backend's threads, and cases large enough to reach them and its blocking.
sievegrad_test(cpu_kernels
  USES sievegrad_core sievegrad_kernels
  SOURCES block_cases.cpp conformance.cpp sparse_cases.cpp cpu/coordinate_search_test.cpp
          cpu/host_algebra_test.cpp cpu/large_blocks_test.cpp
          cpu/large_dense_test.cpp cpu/large_sparse_test.cpp
          cpu/relu_chain_test.cpp cpu/runtime_test.cpp
          cpu/large_two_of_four_test.cpp two_of_four_cases.cpp)
