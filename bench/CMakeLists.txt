find_package(OpenMP REQUIRED)
find_package(OpenBLAS CONFIG REQUIRED)
# oneDNN's own CMake package demands OpenCL's headers, which its CPU engine does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)

add_executable(layer_worker
  src/dense_peers.cpp src/eigen_peers.cpp src/layer_worker.cpp src/sievegrad_step.cpp)
target_include_directories(layer_worker SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(layer_worker PRIVATE sievegrad ${DNNL_LIBRARY} ${OpenBLAS_LIBRARIES}
                      Eigen3::Eigen OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json)
# Eigen at its best is built for this processor. GCC warns falsely inside its own AVX-512 headers.
set(eigen_options -march=native -ffp-contract=fast
                  -Wno-uninitialized -Wno-maybe-uninitialized -Wno-unknown-warning-option)
set_source_files_properties(src/eigen_peers.cpp PROPERTIES COMPILE_OPTIONS "${eigen_options}")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # From Intel's wheels, in tools/requirements. OpenBLAS comes first, so it serves `cblas_sgemm`.
  set(mkl ${PROJECT_SOURCE_DIR}/.venv)
  target_sources(layer_worker PRIVATE src/mkl_peer.cpp)
  target_include_directories(layer_worker SYSTEM PRIVATE ${mkl}/include)
  target_link_libraries(layer_worker PRIVATE ${mkl}/lib/libmkl_rt.so.3)
endif()

add_executable(memory_probe src/memory_probe.cpp)
target_link_libraries(memory_probe PRIVATE sievegrad)

# CHOLMOD is under the GPL, so it stays in a program of its own. OpenBLAS comes first, so it serves
# CHOLMOD whichever BLAS the system prefers.
find_library(CHOLMOD_LIBRARY cholmod REQUIRED)
find_path(CHOLMOD_INCLUDE_DIR cholmod.h PATH_SUFFIXES suitesparse REQUIRED)
add_executable(cholmod_worker src/cholmod_worker.cpp)
target_include_directories(cholmod_worker SYSTEM PRIVATE ${CHOLMOD_INCLUDE_DIR})
target_link_options(cholmod_worker PRIVATE LINKER:--no-as-needed)
target_link_libraries(cholmod_worker PRIVATE ${OpenBLAS_LIBRARIES} ${CHOLMOD_LIBRARY}
                      nlohmann_json::nlohmann_json)

add_custom_target(sievegrad_bench
                  DEPENDS cholmod_worker layer_worker memory_probe sievegrad_cli train_sparse_mlp)
