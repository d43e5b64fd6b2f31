"""The dense factorisations that have several results, with PyTorch's names for those."""

from typing import Literal, NamedTuple

from sievegrad import _core
from sievegrad._core import Tensor


class Eigenpairs(NamedTuple):
    """What `linalg.eigh` gives."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QR(NamedTuple):
    """What `linalg.qr` gives."""

    Q: Tensor
    R: Tensor


def eigh(A: Tensor, UPLO: Literal["L", "U"] = "L") -> Eigenpairs:
    """Ascending eigenvalues and orthonormal eigenvectors of each strided symmetric matrix.

    It reads the lower triangle, or with "U" the upper, and gives a symmetric gradient. The vectors
    are columns, with arbitrary signs. It runs on the CPU in float64, with gradients of every order.

    Note:
        Eigenvalues that agree within rounding count as repeated, and get any basis of their space.
        What backward then does depends on what the loss reads:

        - For the span of those vectors, and a symmetric function of those values, it is exact.
        - For one of the values and no vector, it gives the gradient in the returned basis, as
          PyTorch does.
        - For one of the vectors, for each vector with its value as in `V f(w) V^T`, and for a
          second derivative, it raises `LinAlgError`. The eigenpairs' gradients do not determine the
          answer. Add a small diagonal of distinct numbers to the matrix.
    """
    return Eigenpairs(*_core._linalg_eigh(A, UPLO))


def qr(A: Tensor, mode: Literal["reduced", "complete", "r"] = "reduced") -> QR:
    """Q with orthonormal columns and upper triangular R, with Q @ R == A, for each strided matrix.

    For A of [m, n] and k = min(m, n), Q is [m, k]. With "complete" it is [m, m], and has no
    gradient if m > n; with "r" it is empty. The gradient needs k independent first columns.
    """
    return QR(*_core._linalg_qr(A, mode))
