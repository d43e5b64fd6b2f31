sievegrad_layer(export
  USES sievegrad_io
  SOURCES src/listing.cpp src/mlir.cpp src/mlir_elementwise.cpp src/mlir_products.cpp
          src/mlir_writer.cpp src/program.cpp src/program_reader.cpp src/program_writer.cpp
          src/recorder.cpp src/replay.cpp)
