#define BOOST_TEST_MODULE eigen_host
#include <sievegrad/eigen.h>

#include <boost/test/unit_test.hpp>

namespace sg = sievegrad;

namespace {

/// Filled with `insert` and so left uncompressed, with one stored zero.
template <int Order>
Eigen::SparseMatrix<double, Order> uncompressed() {
  Eigen::SparseMatrix<double, Order> matrix(3, 4);
  matrix.reserve(Eigen::VectorXi::Constant(matrix.outerSize(), 3));
  matrix.insert(2, 3) = 5;
  matrix.insert(0, 1) = -2;
  matrix.insert(2, 0) = 0;
  return matrix;
}

template <int Order>
void check_sparse(sg::Layout layout) {
  Eigen::SparseMatrix<double, Order> matrix = uncompressed<Order>();
  BOOST_REQUIRE(!matrix.isCompressed());
  const Eigen::MatrixXd x = Eigen::MatrixXd::Random(4, 37);
  for (int pass = 0; pass < 2; ++pass, matrix.makeCompressed()) {
    const sg::Tensor a = sg::from_eigen(matrix, {.requires_grad = true});
    BOOST_TEST(a.layout() == layout);
    const sg::Tensor y = matmul(a, sg::from_eigen(x));
    BOOST_TEST(sg::to_eigen<double>(y).isApprox(matrix * x));
    sum(y).backward();
    const Eigen::SparseMatrix<double> gradient = sg::to_eigen_sparse<double>(a.grad());
    BOOST_TEST(gradient.nonZeros() == 3);
    BOOST_TEST(std::abs(gradient.coeff(2, 0) - x.row(0).sum()) < 1e-12);
    BOOST_TEST((sg::to_eigen_sparse<double, Order>(a).isApprox(matrix)));
  }
}

}  // namespace

BOOST_AUTO_TEST_CASE(sparse_matrices_cross_in_either_order) {
  check_sparse<Eigen::RowMajor>(sg::sparse_csr);
  check_sparse<Eigen::ColMajor>(sg::sparse_csc);
  BOOST_TEST(sg::from_eigen(Eigen::SparseMatrix<float>(2, 3)).nnz() == 0);
}

BOOST_AUTO_TEST_CASE(dense_matrices_and_expressions_are_copied) {
  const Eigen::MatrixXf matrix = Eigen::MatrixXf::Random(33, 17);
  const sg::Tensor x = sg::from_eigen(matrix);
  BOOST_TEST(x[2][5].item<float>() == matrix(2, 5));
  BOOST_TEST(sg::to_eigen(matmul(x.t(), x)).isApprox(matrix.transpose() * matrix));
  BOOST_TEST(sg::from_eigen(matrix.row(1).array() * 2).shape() == sg::Shape{17});
}

BOOST_AUTO_TEST_CASE(blocks_are_shared) {
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Zero(4, 5);
  auto block = matrix.block(1, 2, 2, 3);
  auto row = matrix.row(3);
  sg::share_eigen(block)[1] += 7;
  sg::share_eigen(row) += sg::arange(5);
  BOOST_TEST(matrix(2, 4) == 7);
  BOOST_TEST(matrix(3, 4) == 4);
  BOOST_TEST(matrix.sum() == 31);
}

BOOST_AUTO_TEST_CASE(errors_cross_the_library_boundary) {
  BOOST_CHECK_THROW(matmul(sg::ones(2), sg::ones(3)), sg::ShapeError);
  BOOST_CHECK_THROW(sg::to_eigen(sg::ones({2, 2}).to_sparse_csr()), sg::LayoutError);
}
