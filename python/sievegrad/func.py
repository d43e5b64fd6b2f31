"""Transforms of functions, which nest in any order. Tensors may come in tuples, lists and dicts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sievegrad import _core, _errors, _trees
from sievegrad._core import Tensor
from sievegrad.nn import Module

__all__ = ["functional_call", "grad", "jvp"]


def jvp(
    func: Callable[..., Any],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    has_aux: bool = False,
) -> Any:
    """(func(*primals), its derivative along the tangents), by forward mode.

    A tangent has the layout, pattern and mask of its tensor, as a gradient does. With `has_aux`,
    func returns (output, aux), and aux is a third result.

    Note:
        - As in PyTorch, `detach()` stops a tangent, and no-grad mode does not.
        - If the function uses parameters that require grad, their graph is recorded too. Call it in
          no-grad mode to keep nothing.
        - A `Function` may define `jvp(ctx, *tangents)`. Otherwise its tangents are derived from
          `backward`, and the call raises if that is not differentiable.
        - Whatever would lose a tangent raises: an optimizer's step, `numpy()`, `float(x)` and
          `tensor([x, y])`. `item()` gives the value alone.
        - Where an eigenvalue is repeated, `eigh` gives NaN as the tangent of its vectors.
        - Softmax, normalisations, attention and factorisations derive their tangents from their
          gradients, at the cost of about two backward passes. Attention then lists every pair that
          it attends to.
    """
    inputs, outline = _trees.split(primals)
    directions = _trees.in_order_of(outline, tangents)
    if not isinstance(primals, tuple) or directions is None:
        raise _errors.TypeError(
            "jvp: primals must be a tuple of tensors, or of tuples, lists and dicts of them, and "
            "tangents must be built the same way. Let func capture its other arguments."
        )
    shape: Any = None
    extra: list[Any] = []

    def flat(duals: list[Tensor]) -> list[Tensor]:
        nonlocal shape
        result = func(*_trees.filled(outline, duals))
        result = _without_aux("jvp", result, extra) if has_aux else result
        outputs, shape = _trees.split(result)
        if _trees.in_order_of(shape, result) is None:
            raise _errors.TypeError("jvp: func must return tensors alone. For more, use has_aux.")
        return outputs

    outputs, derivatives = _core._jvp(flat, inputs, directions)
    return _trees.filled(shape, outputs), _trees.filled(shape, derivatives), *extra


def _without_aux(name: str, result: Any, extra: list[Any]) -> Any:
    if not isinstance(result, tuple) or len(result) != 2:
        raise _errors.TypeError(f"{name}: with has_aux, func must return (output, aux).")
    extra.append(result[1])
    return result[0]


def grad(
    func: Callable[..., Any], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives the gradient of `func` in the arguments at `argnums`.

    func returns one number. With `has_aux` it returns (number, aux), which gives (gradient, aux).
    """
    positions = (argnums,) if isinstance(argnums, int) else argnums

    def gradient(*args: Any, **kwargs: Any) -> Any:
        chosen = tuple(args[position] for position in positions)
        inputs, outline = _trees.split(chosen)
        if _trees.in_order_of(outline, chosen) is None:
            raise _errors.TypeError("grad: the arguments at argnums must hold tensors alone.")
        extra: list[Any] = []

        def flat(variables: list[Tensor]) -> Any:
            given = list(args)
            for position, value in zip(positions, _trees.filled(outline, variables), strict=True):
                given[position] = value
            result = func(*given, **kwargs)
            return _without_aux("grad", result, extra) if has_aux else result

        grads = _trees.filled(outline, _core._gradient(flat, inputs))
        found = grads[0] if isinstance(argnums, int) else grads
        return (found, *extra) if has_aux else found

    return gradient


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Calls the module with these tensors in place of its parameters and buffers of those names.

    Note:
        The module holds those tensors until the call ends, so no other thread may use it meanwhile.
        A `functional_call` of it on another thread raises.
    """
    dicts = parameter_and_buffer_dicts
    given = {
        name: tensor
        for one in ([dicts] if isinstance(dicts, Mapping) else dicts)
        for name, tensor in one.items()
    }
    own = [pair for kind in ("_parameters", "_buffers") for pair in module._tensors(kind, "", True)]
    arguments = args if isinstance(args, tuple) else (args,)
    return _core._substituted(lambda: module(*arguments, **(kwargs or {})), own, given)
