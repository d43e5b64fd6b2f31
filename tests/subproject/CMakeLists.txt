# A user's project that builds the library as a part of itself. FetchContent calls add_subdirectory.
cmake_minimum_required(VERSION 3.25)
project(sievegrad_parent LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(sievegrad SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../..)
FetchContent_MakeAvailable(sievegrad)

# One of the library's own examples has this name too.
add_executable(tour ../../examples/tour.cpp)
target_link_libraries(tour PRIVATE sievegrad::sievegrad)
