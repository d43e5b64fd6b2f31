#pragma once

// Factorisations of a strided matrix, or of a batch of them, on the CPU. The work is done in
// float64, and has gradients of every order. `cholesky` and `eigh` read one triangle of a symmetric
// matrix and, as in PyTorch, give it a symmetric gradient.

#include <sievegrad/linalg/solve.h>

#pragma GCC visibility push(default)
namespace sievegrad::linalg {

/// The lower triangular L with A = L L^T, or with `upper` its transpose. It reads that triangle of
/// A, and throws LinAlgError unless A is positive definite.
Tensor cholesky(const Tensor& a, bool upper = false);

/// Which triangle of a symmetric matrix is read.
enum class Triangle : std::uint8_t { Lower, Upper };

/// The result of `eigh`.
struct EighResult {
  Tensor eigenvalues;   ///< Ascending.
  Tensor eigenvectors;  ///< Orthonormal columns, with arbitrary signs.
};

/// All eigenvalues and eigenvectors of each symmetric matrix.
///
/// Eigenvalues that agree within rounding count as repeated, and get any basis of their space. The
/// gradient is exact for a loss that is symmetric in those values and reads only the span of their
/// vectors. If the loss tells the vectors apart, or pairs them with the values, backward throws
/// LinAlgError.
EighResult eigh(const Tensor& a, Triangle triangle = Triangle::Lower);
/// The eigenvalues of `eigh`. It skips the vectors unless the gradient needs them.
Tensor eigvalsh(const Tensor& a, Triangle triangle = Triangle::Lower);

/// The shapes that `qr` gives for a matrix of [m, n], where k = min(m, n).
enum class QRMode : std::uint8_t {
  Reduced,   ///< Q is [m, k] and R [k, n].
  Complete,  ///< Q is [m, m] and R [m, n]. If m > n, Q has no gradient.
  R,         ///< R is [k, n], and Q is empty.
};

/// The result of `qr`.
struct QRResult {
  Tensor q;  ///< Orthonormal columns.
  Tensor r;  ///< Upper triangular.
};

/// A = Q R, by Householder reflections. The gradient needs the first k columns to be independent.
QRResult qr(const Tensor& a, QRMode mode = QRMode::Reduced);

}  // namespace sievegrad::linalg
#pragma GCC visibility pop
