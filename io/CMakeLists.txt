sievegrad_layer(io
  USES sievegrad_sparsity
  SOURCES src/byte_source.cpp src/edge_list.cpp src/elements.cpp src/entry_list.cpp src/idx.cpp
          src/integer_list.cpp src/libsvm.cpp src/line_reader.cpp src/matrix_files.cpp
          src/matrix_market.cpp src/matrix_market_writer.cpp src/pending_file.cpp src/smtx.cpp
          src/text_writer.cpp
          src/checkpoint.cpp src/load.cpp src/npy.cpp src/npz.cpp src/picture.cpp
          src/safetensors.cpp src/save.cpp src/value.cpp src/zip_archive.cpp
          src/cell_splitter.cpp src/edge_columns.cpp
          src/stored_values.cpp)
# Large texts are parsed on the CPU kernels' threads.
target_include_directories(sievegrad_io PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_include_directories(sievegrad_io SYSTEM PRIVATE ${LIBZIP_INCLUDE_DIR})
target_link_libraries(sievegrad_io PRIVATE ${LIBZIP_LIBRARY} ZLIB::ZLIB
                      nlohmann_json::nlohmann_json)
