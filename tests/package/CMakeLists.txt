# A user's project: it knows the installed package and nothing of the source tree.
cmake_minimum_required(VERSION 3.25)
project(sievegrad_consumer LANGUAGES CXX)

find_package(sievegrad 0.1 REQUIRED)
find_package(Eigen3 3.4 REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS unit_test_framework)

add_executable(training training.cpp)
target_link_libraries(training PRIVATE sievegrad::sievegrad Boost::unit_test_framework)

add_executable(eigen_host eigen_host.cpp)
target_link_libraries(eigen_host PRIVATE sievegrad::sievegrad Eigen3::Eigen Boost::unit_test_framework)
target_compile_options(eigen_host PRIVATE -Wall -Wextra -Werror)
# Eigen aligns and allocates differently under AVX2 than in the library, which is built without it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  target_compile_options(eigen_host PRIVATE -mavx2)
endif()
