sievegrad_layer(data
  USES sievegrad_distributed
  SOURCES src/data_loader.cpp)
