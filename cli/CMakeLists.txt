# The command uses the public API and the table of operations. The program and the Python module each bring the library.
add_library(sievegrad_commands STATIC
  src/cases/cases.cpp src/cases/composed.cpp src/cases/written.cpp
  src/command_line.cpp src/files.cpp src/gradcheck.cpp
  src/gradcheck_report.cpp src/graph_data.cpp src/image_data.cpp src/matrix_summary.cpp
  src/train.cpp src/train_checkpoint.cpp src/train_flags.cpp src/train_graph.cpp
  src/train_images.cpp src/train_linear.cpp src/train_page.cpp src/train_report.cpp src/tune.cpp)
target_include_directories(sievegrad_commands PUBLIC src
                           $<TARGET_PROPERTY:sievegrad,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(sievegrad_commands PRIVATE SIEVEGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(sievegrad_commands PRIVATE CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                      ZLIB::ZLIB ${CMAKE_DL_LIBS})
# Nothing here is hot, and its many small functions take long to optimise.
target_compile_options(sievegrad_commands PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

add_executable(sievegrad_cli src/main.cpp)
target_link_libraries(sievegrad_cli PRIVATE sievegrad_commands sievegrad)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(sievegrad_cli PROPERTIES OUTPUT_NAME sievegrad
                      INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS sievegrad_cli)
