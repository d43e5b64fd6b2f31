sievegrad_layer(pattern
  USES sievegrad_kernels
  SOURCES src/checked.cpp src/colouring.cpp
          src/coordinates.cpp src/keys.cpp src/matrices.cpp src/placement.cpp
          src/relations.cpp src/sampling.cpp src/searching.cpp src/segments.cpp
          src/semi_structured.cpp)
