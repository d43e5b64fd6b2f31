# Builds within the tree, or by itself against an installed sievegrad.
cmake_minimum_required(VERSION 3.25)
project(sievegrad_examples LANGUAGES CXX)

if(NOT TARGET sievegrad::sievegrad)
  find_package(sievegrad REQUIRED)
endif()

foreach(example newton run_program tour train_gcn train_sparse_mlp tutorial)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE sievegrad::sievegrad)
endforeach()

find_package(Eigen3 3.4 CONFIG QUIET)
if(TARGET Eigen3::Eigen)
  add_executable(conductivity conductivity.cpp)
  target_link_libraries(conductivity PRIVATE sievegrad::sievegrad Eigen3::Eigen)
endif()

add_library(gradcheck_plugin MODULE gradcheck_plugin.cpp)
target_link_libraries(gradcheck_plugin PRIVATE sievegrad::sievegrad)
