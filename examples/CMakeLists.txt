# Builds within the tree, or by itself against an installed sievegrad.
cmake_minimum_required(VERSION 3.25)
project(sievegrad_examples LANGUAGES CXX)

if(NOT TARGET sievegrad::sievegrad)
  find_package(sievegrad REQUIRED)
endif()

add_executable(train_sparse_mlp train_sparse_mlp.cpp)
target_link_libraries(train_sparse_mlp PRIVATE sievegrad::sievegrad)

add_executable(tour tour.cpp)
target_link_libraries(tour PRIVATE sievegrad::sievegrad)
