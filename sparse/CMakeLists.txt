sievegrad_layer(sparse
  USES sievegrad_autograd
  SOURCES src/conversions.cpp src/elementwise.cpp src/products.cpp)
