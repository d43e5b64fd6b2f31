sievegrad_layer(io
  USES sievegrad_ops
  SOURCES src/byte_source.cpp src/idx.cpp src/integer_list.cpp src/line_reader.cpp
          src/matrix_market.cpp)
target_link_libraries(sievegrad_io PRIVATE ZLIB::ZLIB)
