sievegrad_layer(io USES sievegrad_ops SOURCES src/idx.cpp)
target_link_libraries(sievegrad_io PRIVATE ZLIB::ZLIB)
