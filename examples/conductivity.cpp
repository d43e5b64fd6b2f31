// Recovers the conductivities of a finite-element Poisson problem, -div(k grad u) = f on the unit
// square, from its solutions for a few sources. Eigen builds the problem; the solve is
// differentiated.

#include <sievegrad/eigen.h>

#include <Eigen/Dense>
#include <iostream>

namespace sg = sievegrad;

namespace {

constexpr int side = 12;  // Cells along a side. Each has a conductivity, and two triangles.
constexpr int cells = side * side;
constexpr int unknowns = (side - 1) * (side - 1);

/// The unknown at a vertex, or -1 on the boundary, where u is 0.
int unknown_at(const Eigen::Vector2i& vertex) {
  const bool is_inside = vertex.minCoeff() > 0 && vertex.maxCoeff() < side;
  return is_inside ? (vertex.x() - 1) * (side - 1) + vertex.y() - 1 : -1;
}

/// The terms of the stiffness matrix at a conductivity of 1. Their coordinates repeat.
struct Terms {
  std::vector<std::int64_t> rows, columns, cell;
  std::vector<double> values;

  void add_triangle(int own_cell, const Eigen::Matrix<int, 2, 3>& vertices) {
    Eigen::Matrix3d affine = Eigen::Matrix3d::Ones();
    affine.bottomRows<2>() = vertices.cast<double>() / side;
    const Eigen::Matrix<double, 3, 2> slopes = affine.inverse().rightCols<2>();
    const Eigen::Matrix3d local = slopes * slopes.transpose() * std::abs(affine.determinant()) / 2;
    for (int i = 0; i < 9; ++i) {
      const int row = unknown_at(vertices.col(i / 3));
      const int column = unknown_at(vertices.col(i % 3));
      if (row < 0 || column < 0) continue;
      rows.push_back(row);
      columns.push_back(column);
      cell.push_back(own_cell);
      values.push_back(local(i / 3, i % 3));
    }
  }
};

}  // namespace

int main() try {
  Terms terms;
  Eigen::VectorXd truth(cells);
  for (int cell = 0; cell < cells; ++cell) {
    const int x = cell / side;
    const int y = cell % side;
    terms.add_triangle(cell, Eigen::Matrix<int, 2, 3>{{x, x + 1, x}, {y, y, y + 1}});
    terms.add_triangle(cell, Eigen::Matrix<int, 2, 3>{{x + 1, x + 1, x}, {y + 1, y, y + 1}});
    truth(cell) = std::hypot(x - 4, y - 6) < 3 ? 3 : 1;
  }
  const sg::sparse::Assembler assemble(
      sg::stack({sg::tensor(terms.rows), sg::tensor(terms.columns)}), {unknowns, unknowns});
  const sg::Tensor unit_values = sg::tensor(terms.values);
  const sg::Tensor cell_of_term = sg::tensor(terms.cell);
  const sg::Tensor sources = sg::from_eigen(Eigen::MatrixXd::Random(unknowns, 8));
  const auto solve = [&](const sg::Tensor& conductivity) {
    const sg::Tensor stiffness = assemble(unit_values * sg::index(conductivity, {cell_of_term}));
    return sg::linalg::solve(stiffness, sources, {sg::linalg::Method::Cholesky});
  };

  const sg::Tensor measured = solve(sg::from_eigen(truth));
  const sg::Tensor logarithms = sg::zeros(cells, {.dtype = sg::float64, .requires_grad = true});
  sg::optim::Adam optimizer({logarithms}, {.lr = 0.05});
  for (int step = 0; step < 600; ++step) {
    optimizer.zero_grad();
    sg::mse_loss(solve(exp(logarithms)), measured).backward();
    optimizer.step();
  }
  const double error = (sg::to_eigen<double>(exp(logarithms)) - truth).norm() / truth.norm();
  std::cout << "relative error of the conductivities: " << error << '\n';
  return error < 0.02 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
