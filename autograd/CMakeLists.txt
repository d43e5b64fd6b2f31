sievegrad_layer(autograd
  USES sievegrad_pattern
  SOURCES src/accumulator.cpp src/apply.cpp src/engine.cpp src/grad_mode.cpp src/graph.cpp src/history.cpp
          src/outside_writes.cpp src/part.cpp src/reads.cpp src/recomputation.cpp
          src/dependencies.cpp src/fingerprints.cpp src/index_sets.cpp
          src/tangent_level.cpp src/tangents.cpp
          src/primitives/binary.cpp src/primitives/convolution.cpp src/primitives/copies.cpp
          src/primitives/gemm.cpp src/primitives/indexing.cpp src/primitives/reduce.cpp
          src/primitives/unary.cpp src/primitives/views.cpp src/primitives/writes.cpp)
