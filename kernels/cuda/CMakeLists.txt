# The CUDA module: a shared object of its own, which the library loads on first use.
option(SIEVEGRAD_CUDA "Build the CUDA module if the toolkit is found" ON)
set(SIEVEGRAD_CUDA_ARCHITECTURES "80-real;90" CACHE STRING
    "GPUs to compile for; an entry without -real also embeds PTX for later GPUs")

# The version is in the name because the interface between the two is private.
set(module_name sievegrad_cuda-${PROJECT_VERSION})
set_source_files_properties(../src/cuda_loader.cpp TARGET_DIRECTORY sievegrad_kernels PROPERTIES
  COMPILE_DEFINITIONS SIEVEGRAD_CUDA_MODULE_NAME="lib${module_name}.so")
target_link_libraries(sievegrad_kernels PUBLIC ${CMAKE_DL_LIBS})

# What the module is made of. The tests build the same for their emulator.
add_library(sievegrad_cuda_sources INTERFACE)
target_sources(sievegrad_cuda_sources INTERFACE
  attention.cu block_products.cu checks.cu contiguous_pairs.cu contiguous_unary.cu counters.cu
  cross_entropy.cu cusparse_calls.cpp elementwise.cu expanding.cu extremes.cu gemm.cu gpu.cpp
  heads.cu layer_norm.cu mending.cu module.cpp moves.cu optimizers.cu patches.cu positions.cu
  random.cu reductions.cu routes.cpp row_products.cu softmax.cu sort_scan.cu sparse_dots.cu
  sparse_plans.cu sparse_products.cpp tensor_core_check.cpp tiled_attention.cu tiled_products.cu
  two_of_four.cu)
target_include_directories(sievegrad_cuda_sources INTERFACE
  ${PROJECT_SOURCE_DIR}/core/include ${PROJECT_SOURCE_DIR}/kernels/include)
target_link_options(sievegrad_cuda_sources INTERFACE LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(NOT SIEVEGRAD_CUDA OR SIEVEGRAD_SANITIZE)
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublas
   OR NOT TARGET CUDA::cusparse)
  message(STATUS "No CUDA toolkit, 12 or later with cuBLAS and cuSPARSE: building for the CPU alone")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
set(CMAKE_CUDA_ARCHITECTURES ${SIEVEGRAD_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake knows that nvcc has C++20 from 3.25.2 on.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()

# In site-packages, the module takes cuBLAS and cuSPARSE from NVIDIA's packages. The loader keeps one
# library of each name, and CUDA 12 and 13 name cuSPARSE alike. So the folders that a PyTorch for
# CUDA 12 loads from come first, and whichever of us starts first, both get PyTorch's copy.
set(library_folders ${CUDAToolkit_LIBRARY_DIR})
if(SKBUILD)
  set(packages torch nvidia/cublas nvidia/cusparse nvidia/cu13)
  list(TRANSFORM packages REPLACE ".+" "$ORIGIN/../\\0/lib")
  list(PREPEND library_folders ${packages})
endif()

add_library(sievegrad_cuda MODULE)
target_link_libraries(sievegrad_cuda PRIVATE sievegrad_cuda_sources CUDA::cublas CUDA::cusparse)
set_target_properties(sievegrad_cuda PROPERTIES
  OUTPUT_NAME ${module_name} CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_EXTENSIONS OFF
  UNITY_BUILD OFF
  CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden INSTALL_RPATH "${library_folders}")
set(nvcc_options --expt-relaxed-constexpr -Xptxas=-warn-spills)
if(SIEVEGRAD_WERROR)  # A register spill is then an error too.
  list(APPEND nvcc_options -Werror=all-warnings -Xptxas=-Werror)
endif()
target_compile_options(sievegrad_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
install(TARGETS sievegrad_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
add_dependencies(sievegrad_product sievegrad_cuda)
