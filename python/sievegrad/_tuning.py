"""The tuner, for shapes, weights and models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad.nn import Module


@dataclass(frozen=True)
class TunedKernel:
    """What `tune` found for one kernel of one weight. Times are those of a single call."""

    shape: tuple[int, ...]
    blocksize: tuple[int, ...]
    dtype: _types.dtype
    kernel: str
    hardware: str
    parameters: dict[str, int]
    seconds: float
    default_seconds: float
    start_seconds: float
    search_seconds: float
    checked: int
    rejected: int


def _distinct_weights(model: Module) -> list[Tensor]:
    weights = {
        (tuple(w.shape), w.layout, tuple(w.blocksize or ()), w.dtype, w.device, w.nnz): w
        for w in model.parameters()
        if _core.is_tunable(w)
    }
    if not weights:
        raise _errors.ValueError(
            "tune: the model has no weight that can be tuned. Give its layers layout=sg.sparse_bsr "
            "and a blocksize such as (16, 16), or on a GPU any sparse layout but 2:4."
        )
    return list(weights.values())


def _random_weight(
    shape: Sequence[int],
    blocksize: Sequence[int],
    sparsity: float,
    dtype: _types.dtype | None,
    device: _types.device | str | None,
) -> Tensor:
    if not 0 <= sparsity < 1:
        raise _errors.ValueError(f"tune: sparsity is {sparsity}, but must be from 0 to below 1.")
    state = _core.get_rng_state()
    try:
        bsr = _types.layout.sparse_bsr
        return _core.random(
            shape, 1 - sparsity, layout=bsr, blocksize=blocksize, dtype=dtype, device=device
        )
    finally:
        _core.set_rng_state(state)


def tune(
    what: Tensor | Module | Sequence[int],
    *,
    batch: int = 256,
    blocksize: Sequence[int] | None = None,
    sparsity: float | None = None,
    dtype: _types.dtype | None = None,
    device: _types.device | str | None = None,
    product: str = "linear",
    seconds: float = 5.0,
    start: Mapping[str, int] | None = None,
    store: bool = True,
) -> list[TunedKernel]:
    """Searches the sparse kernels' parameters for a weight, a model's weights or a shape, and
    stores the best in the tuning table.

    A shape stands for a random BSR weight, by default of 16 x 16 blocks and 90 % sparse. `product`
    is "linear" or "matmul", with `batch` dense vectors. Each kernel is searched for about `seconds`
    at most, from its defaults or from `start`.
    """
    if isinstance(what, Tensor | Module):
        if (blocksize, sparsity, dtype, device) != (None,) * 4:
            raise _errors.ValueError(
                "tune: blocksize, sparsity, dtype and device describe a shape, and a weight has "
                "its own. Leave them out."
            )
        weights = [what] if isinstance(what, Tensor) else _distinct_weights(what)
    else:
        share = 0.9 if sparsity is None else sparsity
        weights = [_random_weight(what, blocksize or (16, 16), share, dtype, device)]
    return [
        TunedKernel(tuple(w.shape), tuple(w.blocksize or ()), w.dtype, *found)
        for w in weights
        for found in _core._tune(w, batch, product, seconds, dict(start or {}), store)
    ]
