sievegrad_layer(linalg
  USES sievegrad_ops
  SOURCES src/determinant.cpp src/direct.cpp src/elimination.cpp src/factors.cpp src/iterative.cpp
          src/refinement.cpp src/small_inverses.cpp src/solve.cpp)
target_sources(sievegrad_linalg PRIVATE src/solver_options.cpp)
target_link_libraries(sievegrad_linalg PRIVATE Eigen3::Eigen)
