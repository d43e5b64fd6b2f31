# The module's own sources, built for the host. Never installed, and built only by
# `make test-emulated`.
find_package(CUDAToolkit 12 QUIET)
find_package(Boost 1.69 CONFIG QUIET COMPONENTS context)
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cusparse OR NOT TARGET Boost::context)
  add_custom_target(emulator
    COMMAND ${CMAKE_COMMAND} -E echo "The emulator needs the CUDA toolkit, 12 or \
later, with nvcc on the PATH, and libboost-context-dev. It needs no driver and no GPU."
    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  return()
endif()

add_library(simt OBJECT EXCLUDE_FROM_ALL blas.cpp matrices.cpp runtime.cpp scheduler.cpp sparse.cpp)
target_include_directories(simt PUBLIC include)
target_include_directories(simt SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(simt PUBLIC -Wno-unknown-pragmas -fno-strict-aliasing)
target_link_libraries(simt PUBLIC Boost::context CUDA::cusparse)

get_target_property(sources sievegrad_cuda_sources INTERFACE_SOURCES)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
add_library(emulated_cuda MODULE EXCLUDE_FROM_ALL)
target_link_libraries(emulated_cuda PRIVATE sievegrad_cuda_sources simt)
target_compile_options(emulated_cuda PRIVATE $<IF:$<CONFIG:Debug>,-O1,-O2>)
set_target_properties(emulated_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(planted_faults_test EXCLUDE_FROM_ALL planted_faults_test.cpp)
target_link_libraries(planted_faults_test PRIVATE simt GTest::gtest_main)
add_test(NAME planted_faults COMMAND planted_faults_test --gtest_brief=1 CONFIGURATIONS emulated)
set_tests_properties(planted_faults PROPERTIES LABELS emulator)

add_custom_target(emulator DEPENDS emulated_cuda planted_faults_test)
