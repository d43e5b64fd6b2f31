"""Derivatives of whole functions."""

from collections.abc import Callable, Sequence
from typing import Any

from sievegrad import _core, _types
from sievegrad._core import Tensor
from sievegrad.autograd._passes import _listed

__all__ = ["hessian", "hvp", "jacobian", "jvp"]


def _like(given: object, results: Sequence[Any]) -> Any:
    return results[0] if isinstance(given, Tensor) else tuple(results)


class _Listing:
    """A function of tensors as one from a list to a list, which remembers what it returned."""

    def __init__(self, func: Callable[..., Any]) -> None:
        self.func = func
        self.returned: Any = None

    def __call__(self, variables: list[Tensor]) -> list[Tensor]:
        self.returned = self.func(*variables)
        return _listed(self.returned)


def _directions(inputs: list[Tensor], v: Tensor | Sequence[Tensor] | None) -> list[Tensor]:
    return [_core.ones_like(x) for x in inputs if x.numel() == 1] if v is None else _listed(v)


def jacobian(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Tensor],
    create_graph: bool = False,
    *,
    layout: _types.layout = _types.layout.strided,
) -> Any:
    """d(output)/d(input), in tuples where there are several of either.

    A strided result has the shape [output..., input...]. In a sparse `layout` it is a matrix, as
    `SparseJacobian` finds it. A sparse tensor counts as the vector of its stored values.
    """
    listing = _Listing(func)
    blocks = _core._jacobian(listing, _listed(inputs), create_graph, layout)
    return _like(listing.returned, [_like(inputs, row) for row in blocks])


def hessian(
    func: Callable[..., Tensor],
    inputs: Tensor | Sequence[Tensor],
    create_graph: bool = False,
    *,
    layout: _types.layout = _types.layout.strided,
) -> Any:
    """The `jacobian` of the gradient of a scalar function. It takes the same `layout`."""
    blocks = _core._hessian(lambda at: func(*at), _listed(inputs), create_graph, layout)
    return _like(inputs, [_like(inputs, row) for row in blocks])


def jvp(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Tensor],
    v: Tensor | Sequence[Tensor] | None = None,
    create_graph: bool = False,
) -> tuple[Any, Any]:
    """(func(*inputs), its Jacobian times v). Each product has its output's layout and pattern.

    Note:
        Both `detach()` and no-grad mode stop a tangent here. In `func.jvp`, only `detach()` does.
    """
    given, listing = _listed(inputs), _Listing(func)
    outputs, products = _core._functional_jvp(listing, given, _directions(given, v), create_graph)
    return _like(listing.returned, outputs), _like(listing.returned, products)


def hvp(
    func: Callable[..., Tensor],
    inputs: Tensor | Sequence[Tensor],
    v: Tensor | Sequence[Tensor] | None = None,
    create_graph: bool = False,
) -> tuple[Tensor, Any]:
    """(func(*inputs), its Hessian times v). Each product has its input's layout and pattern."""
    given = _listed(inputs)
    vectors = _directions(given, v)
    output, products = _core._hvp(lambda variables: func(*variables), given, vectors, create_graph)
    return output, _like(inputs, products)
