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
    are columns. Their signs are open, and so is the basis of a repeated eigenvalue. A loss then has
    its gradient if it is symmetric in the equal values, and reads just the span of their vectors.
    For one that tells those vectors apart or pairs them with the values, backward raises
    `LinAlgError`.
    """
    return Eigenpairs(*_core._linalg_eigh(A, UPLO))


def qr(A: Tensor, mode: Literal["reduced", "complete", "r"] = "reduced") -> QR:
    """Q with orthonormal columns and upper triangular R, with Q @ R == A, for each strided matrix.

    For A of [m, n] and k = min(m, n), Q is [m, k]. With "complete" it is [m, m], and has no
    gradient if m > n; with "r" it is empty. The gradient needs k independent first columns.
    """
    return QR(*_core._linalg_qr(A, mode))
