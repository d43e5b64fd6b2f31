sievegrad_layer(masked
  USES sievegrad_sparse
  SOURCES src/attention.cpp src/canvas.cpp src/elementwise.cpp src/extents.cpp src/grouping.cpp
          src/lines.cpp src/masks.cpp src/median.cpp src/packed.cpp src/products.cpp
          src/reductions.cpp src/rows.cpp src/tiled_attention.cpp)
