sievegrad_layer(pattern
  USES sievegrad_kernels
  SOURCES src/checked.cpp src/keys.cpp src/relations.cpp src/sampling.cpp src/segments.cpp)
