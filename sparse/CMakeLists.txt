sievegrad_layer(sparse
  USES sievegrad_autograd
  SOURCES src/conversions.cpp src/elementwise.cpp src/entries.cpp src/extreme_products.cpp
          src/heads.cpp src/indexing.cpp src/matmul.cpp src/observed_pass.cpp
          src/product_observer.cpp src/products.cpp src/reductions.cpp src/relu_chain.cpp
          src/semi_structured.cpp src/shaping.cpp src/sparse_by_sparse.cpp src/derivation.cpp)
