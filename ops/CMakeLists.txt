sievegrad_layer(ops
  USES sievegrad_masked
  SOURCES src/activations.cpp src/bitwise.cpp src/blending.cpp src/special.cpp
          src/arithmetic.cpp src/array_indexing.cpp src/attention.cpp src/attention_masks.cpp
          src/autocast.cpp src/autograd.cpp src/comparison.cpp src/conversion.cpp
          src/convolution.cpp src/creation.cpp src/custom_function.cpp src/derivatives.cpp
          src/described.cpp src/diagonals.cpp src/einsum.cpp src/enter.cpp
          src/fused_cross_entropy.cpp src/host_memory.cpp src/indexing.cpp
          src/layers.cpp src/leaf.cpp src/lines.cpp src/losses.cpp src/masked.cpp
          src/matmul.cpp src/meta_call.cpp src/meter.cpp src/normalisation.cpp src/number_range.cpp
          src/operation.cpp src/parts.cpp src/pieces.cpp src/pooling.cpp src/positions.cpp
          src/pointwise_losses.cpp src/random.cpp src/value_checks.cpp
          src/print.cpp src/promotion.cpp src/reduction.cpp src/scatter_mm.cpp src/scattering.cpp
          src/semi_structured.cpp src/shape_rules.cpp src/shaping.cpp src/size.cpp src/sorting.cpp
          src/sparse_creation.cpp src/sparse_parts.cpp src/step.cpp src/tuning.cpp src/unary.cpp
          src/tiled_attention.cpp src/value.cpp src/writes.cpp
          src/dimensions.cpp src/distances.cpp src/order_statistics.cpp src/products.cpp
          src/scans.cpp src/selection.cpp src/statistics.cpp
          src/embedding_bag.cpp src/sparse_topk.cpp src/default_dtype.cpp
          src/sparse_distances.cpp src/multinomial.cpp src/runs.cpp
          src/checkpoint.cpp src/func.cpp src/sparse_derivatives.cpp src/variables.cpp)
