sievegrad_layer(linalg
  USES sievegrad_ops
  SOURCES src/determinant.cpp src/direct.cpp src/elimination.cpp src/iterative.cpp src/solve.cpp
          src/triangular.cpp)
target_link_libraries(sievegrad_linalg PRIVATE Eigen3::Eigen)
