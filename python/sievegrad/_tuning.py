"""The tuner, for shapes, weights and models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._random import private_draws
from sievegrad.nn import Module


@dataclass(frozen=True)
class TunedKernel:
    """What `tune` found for one kernel of one weight.

    Times are those of a single call, from one comparison after the search.

    Attributes:
        shape: The weight's shape.
        blocksize: Its block's height and width. It is empty for a weight without blocks.
        dtype: Its dtype.
        kernel: "forward", "input_gradient" or "weight_gradient".
        hardware: The processor and instruction set, or the GPU, that the result applies to.
        parameters: The best parameters by name. They are the defaults if nothing was faster.
        seconds: The time with `parameters`.
        default_seconds: The time with the default parameters.
        start_seconds: The time with the parameters from which the search started.
        search_seconds: The time with the parameters at which the search ended.
        checked: The count of candidates whose results were compared with the CSR kernels'.
        rejected: The count of those that differed. They are never stored.
    """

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
    with private_draws(0):
        bsr = _types.layout.sparse_bsr
        return _core.random(
            shape, 1 - sparsity, layout=bsr, blocksize=blocksize, dtype=dtype, device=device
        )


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
    """Finds the fastest parameters of the sparse kernels, and stores them in the tuning table.

    Args:
        what: A weight, a model or a shape. Of a model, each distinct kind of tunable weight is
            tuned once. A shape stands for a random BSR weight.
        batch: The count of dense vectors: the product of the leading dimensions of a layer's input.
        blocksize: For a shape, the block's height and width. The default is (16, 16).
        sparsity: For a shape, the share of blocks that are not stored. The default is 0.9.
        dtype: For a shape, the weight's dtype, or None for the default one.
        device: For a shape, the weight's device. The default is the CPU.
        product: "linear" for `linear(x, w)`, or "matmul" for `matmul(w, x)`, with a row-major `x`.
        seconds: About the longest that the search for one kernel may take.
        start: Parameters from which the search starts, such as `{"depth": 64}`. The others start
            at their defaults.
        store: Whether to write the results to the table.

    Returns:
        Three `TunedKernel` records for each weight: its forward product and its two gradients.

    Raises:
        LayoutError: The weight's layout has nothing to tune on its device.
        ValueError: Its blocks are too small, the model has no tunable weight, or `start` names an
            unknown parameter or choice.
        IoError: The table cannot be written.

    Note:
        - The search times all the choices of one parameter, moves to the fastest if that gains 2 %
          twice running, and goes on to the next, until none moves. A time is the lower quartile of
          several calls.
        - A last comparison with the defaults decides what is stored. If the defaults win it, the
          search is first taken up again, twice at most.
        - Each candidate is first checked against the CSR kernels, on small whole numbers whose sums
          are exact in any order.
        - The CPU's choices are 2, 4, 6 or 8 for `tile_rows`, which is cut down to what fits, 1 to 4
          for `tile_vectors`, and 0 or 1 for `pairs`. The rest are powers of two: 16 to 1024 for
          `depth` and `strip`, 1 to 16 for `panel`, and 1 to 64 for `splits`.
        - A GPU's choices are 0 or 1 for `expand`, 1, 2, 4 or 8 for `warps`, 2 to 4 for `stages`,
          and the same `splits`.

    Example:
        >>> found = sg.tune((64, 64), sparsity=0.5, batch=8, seconds=0.001, store=False)
        >>> [each.kernel for each in found]
        ['forward', 'input_gradient', 'weight_gradient']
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
