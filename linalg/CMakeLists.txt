sievegrad_layer(linalg
  USES sievegrad_ops
  SOURCES src/determinant.cpp src/direct.cpp src/elimination.cpp src/factors.cpp src/iterative.cpp
          src/refinement.cpp src/small_inverses.cpp src/solve.cpp)
# Iterative methods, their preconditioners, and eigenpairs.
target_sources(sievegrad_linalg PRIVATE
  src/aggregation.cpp src/csr_matrix.cpp src/eigenproblem.cpp src/eigsh.cpp src/gmres.cpp
  src/incomplete_lu.cpp src/krylov.cpp src/matching.cpp src/multigrid.cpp src/pencil.cpp
  src/shift_invert.cpp src/solver_options.cpp src/symmetric_eigen.cpp)
# The dense factorisations.
target_sources(sievegrad_linalg PRIVATE
  src/dense_batch.cpp src/dense_cholesky.cpp src/dense_eigh.cpp src/dense_qr.cpp)
target_link_libraries(sievegrad_linalg PRIVATE Eigen3::Eigen sievegrad_spectra)
