sievegrad_layer(distributed
  USES sievegrad_nn
  SOURCES src/gradient_exchange.cpp src/link.cpp src/mpi_world.cpp src/replicas.cpp)
target_link_libraries(sievegrad_distributed PRIVATE ZLIB::ZLIB)

# The MPI module: a shared object of its own, which the library loads on first use.
option(SIEVEGRAD_MPI "Build the MPI module if MPI is found" ON)
set(module_name sievegrad_mpi-${PROJECT_VERSION})
target_compile_definitions(sievegrad_distributed PRIVATE
                           SIEVEGRAD_MPI_MODULE_NAME="lib${module_name}.so")
if(NOT SIEVEGRAD_MPI OR SIEVEGRAD_SANITIZE)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "No MPI: building without mpi_world()")
  return()
endif()

add_library(sievegrad_mpi MODULE src/mpi_module.cpp)
target_include_directories(sievegrad_mpi PRIVATE include ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(sievegrad_mpi PRIVATE MPI::MPI_CXX Threads::Threads)
target_link_options(sievegrad_mpi PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sievegrad_mpi PROPERTIES OUTPUT_NAME ${module_name}
                      INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS sievegrad_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
add_dependencies(sievegrad_product sievegrad_mpi)
