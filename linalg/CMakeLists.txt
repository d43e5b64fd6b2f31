sievegrad_layer(linalg
  USES sievegrad_ops
  SOURCES src/assembly_tree.cpp src/cholesky_factors.cpp src/dense_lu.cpp src/determinant.cpp
          src/direct.cpp src/elimination.cpp src/elimination_tree.cpp src/log_determinant.cpp
          src/lu_factors.cpp src/ordering.cpp src/refinement.cpp src/selected_inverse.cpp
          src/small_inverses.cpp src/square_matrix.cpp src/solve.cpp src/system.cpp
          src/iterative.cpp src/aggregation.cpp src/csr_matrix.cpp src/eigenproblem.cpp
          src/eigsh.cpp src/gmres.cpp src/incomplete_lu.cpp src/krylov.cpp src/matching.cpp
          src/multigrid.cpp src/pencil.cpp src/shift_invert.cpp src/solver_options.cpp
          src/symmetric_eigen.cpp src/dense_pencil.cpp src/factor_cost.cpp
          src/indefinite_factors.cpp src/lanczos.cpp src/dense_batch.cpp src/dense_cholesky.cpp
          src/dense_eigh.cpp src/dense_qr.cpp)
target_link_libraries(sievegrad_linalg PRIVATE Eigen3::Eigen sievegrad_spectra ${METIS_LIBRARY})
target_include_directories(sievegrad_linalg SYSTEM PRIVATE ${METIS_INCLUDE_DIR})
