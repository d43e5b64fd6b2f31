"""Derivatives of whole functions."""

from collections.abc import Callable, Sequence
from typing import Any

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.autograd._passes import _listed

__all__ = ["hvp", "jacobian"]


def _like(given: object, results: Sequence[Any]) -> Any:
    return results[0] if isinstance(given, Tensor) else tuple(results)


def jacobian(
    func: Callable[..., Any], inputs: Tensor | Sequence[Tensor], create_graph: bool = False
) -> Any:
    """d(output)/d(input), of [output..., input...], in tuples where there are several of either.

    A sparse tensor counts as the vector of its stored values.
    """
    returned = []

    def listing(variables: list[Tensor]) -> list[Tensor]:
        returned.append(func(*variables))
        return _listed(returned[0])

    blocks = _core._jacobian(listing, _listed(inputs), create_graph)
    return _like(returned[0], [_like(inputs, row) for row in blocks])


def hvp(
    func: Callable[..., Tensor],
    inputs: Tensor | Sequence[Tensor],
    v: Tensor | Sequence[Tensor] | None = None,
    create_graph: bool = False,
) -> tuple[Tensor, Any]:
    """(func(*inputs), its Hessian times v). Each product has its input's layout and pattern."""
    given = _listed(inputs)
    vectors = [_core.ones_like(x) for x in given if x.numel() == 1] if v is None else _listed(v)
    output, products = _core._hvp(lambda variables: func(*variables), given, vectors, create_graph)
    return output, _like(inputs, products)
