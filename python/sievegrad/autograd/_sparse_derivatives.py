"""Jacobians and Hessians that find their own pattern."""

from collections.abc import Callable

from sievegrad import _core
from sievegrad._core import Tensor


class SparseJacobian:
    """The Jacobian of a function, as a CSR matrix whose pattern is found automatically.

    The constructor calls the function once, to find which outputs can depend on which inputs. It
    then colours the pattern: columns that share no row are differentiated together. Each matrix
    costs about one evaluation of the function for each colour. A few dense rows or columns add a
    few colours.

    Args:
        func: A function from one tensor to one tensor. A sparse input or output counts as the
            vector of its stored values.
        x: A point at which to call it.

    Note:
        The pattern follows from the operations, and never from the values:

        - `where`, `relu`, `maximum` and `max` depend on all their operands.
        - A product with a strided matrix, or a convolution, counts every entry of the matrix or the
          kernel, even the zeros. Make such a matrix sparse.
        - Each output of a solve, a determinant or a `Function` depends on each of its inputs. In a
          batch of matrices, that holds item by item.
        - `detach()` and work in no-grad mode add nothing.
        - Indices or branches that depend on values, as after `sort` or `item()`, are those of the
          latest call. When they change, the pattern is found again, at the same cost as at first.
        - A sum over all inputs that reaches all outputs fills the matrix. A matrix that would not
          fit in memory is refused.

        The function is called again for about every 16 colours, with the same random numbers, so it
        should have no side effects. The matrix holds the derivatives of its operations, whatever
        hooks do to gradients. An infinite slope can turn other entries of its row into NaN.

    Example:
        >>> x = sg.tensor([1.0, 2.0, 3.0])
        >>> jacobian = sg.autograd.SparseJacobian(lambda x: x[1:] * x[:-1], x)
        >>> jacobian(x).to_dense().tolist()
        [[2.0, 1.0, 0.0], [0.0, 3.0, 2.0]]
        >>> jacobian.pattern.nnz, jacobian.colors
        (4, 2)
    """

    _is_hessian = False

    def __init__(self, func: Callable[[Tensor], Tensor], x: Tensor) -> None:
        self._func = func
        self._at, self._pattern, self._colors = _core._coloured_jacobian(func, x, self._is_hessian)

    def __call__(self, x: Tensor) -> Tensor:
        """Computes the matrix at a point.

        Args:
            x: The point, with the size and device of the one given to the constructor.

        Returns:
            A CSR matrix of [outputs, inputs], both flattened. It is differentiable, in `x` and in
            any parameter that the function captures.
        """
        matrix: Tensor = self._at(self._func, x)
        return matrix

    @property
    def pattern(self) -> Tensor:
        """A bool matrix of the entries that can be nonzero. The results share its indices."""
        pattern: Tensor = self._pattern()
        return pattern

    @property
    def colors(self) -> int:
        """The number of colours: how many tangents and backward passes give the whole matrix."""
        return int(self._colors())


class SparseHessian(SparseJacobian):
    """The Hessian of a scalar function, as a CSR matrix whose pattern is found automatically.

    It is the `SparseJacobian` of the function's gradient, and has the same members and limits. Its
    matrices are exactly symmetric.

    Args:
        func: A function from one tensor to one number.
        x: A point at which to call it.

    Note:
        A Hessian through a `Function` needs a differentiable `backward`, which `gradgradcheck`
        confirms.

    Example:
        >>> x = sg.tensor([1.0, 2.0, 3.0])
        >>> hessian = sg.autograd.SparseHessian(lambda x: (x[1:] - x[:-1]).square().sum(), x)
        >>> hessian(x).to_dense().tolist()
        [[2.0, -2.0, 0.0], [-2.0, 4.0, -2.0], [0.0, -2.0, 2.0]]
    """

    _is_hessian = True
