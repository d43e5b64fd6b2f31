cmake_minimum_required(VERSION 3.25)
project(sievegrad VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Reverse-mode autograd with sparse and masked tensors as first-class leaves")

option(SIEVEGRAD_TESTS "Build the tests" OFF)
option(SIEVEGRAD_PYTHON "Build the Python package" OFF)
option(SIEVEGRAD_BENCH "Build the benchmarks" OFF)
option(SIEVEGRAD_FUZZ "Build the fuzzers among the tests; needs Clang" OFF)
option(SIEVEGRAD_WERROR "Treat warnings as errors" OFF)
set(SIEVEGRAD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

add_library(sievegrad SHARED)
add_library(sievegrad::sievegrad ALIAS sievegrad)
target_compile_features(sievegrad PUBLIC cxx_std_20)
target_include_directories(sievegrad PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(sievegrad PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(sievegrad PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Everything that is installed.
add_custom_target(sievegrad_product)

# Each folder may use only those before it.
add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(pattern)
add_subdirectory(autograd)
add_subdirectory(sparse)
add_subdirectory(masked)
add_subdirectory(ops)
add_subdirectory(linalg)
add_subdirectory(nn)
add_subdirectory(distributed)
add_subdirectory(data)
add_subdirectory(optim)
add_subdirectory(sparsity)
add_subdirectory(io)
add_subdirectory(export)
add_subdirectory(gradcheck)
add_subdirectory(cli)
add_dependencies(sievegrad_product sievegrad sievegrad_cli)
include(cmake/Package.cmake)
# A project that adds this one may have targets of these names itself.
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(examples)
  include(bench/gpu.cmake)
endif()

if(SIEVEGRAD_PYTHON)
  add_subdirectory(python)
endif()
if(SIEVEGRAD_BENCH)
  add_subdirectory(bench)
endif()

if(SIEVEGRAD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
