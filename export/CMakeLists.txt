sievegrad_layer(export
  USES sievegrad_nn
  SOURCES src/listing.cpp src/mlir.cpp src/mlir_elementwise.cpp src/mlir_products.cpp
          src/mlir_writer.cpp src/program.cpp src/recorder.cpp src/replay.cpp)
