"""Operations with a gradient of the user's own."""

from typing import Any

from sievegrad import _core, _errors
from sievegrad._core import Tensor


class FunctionCtx:
    """What one call of a Function carries from forward to backward. Any attribute may be set.

    Attributes:
        needs_input_grad: For each argument of forward, whether its gradient is wanted.
    """

    needs_input_grad: tuple[bool, ...]

    def __init__(self) -> None:
        self._saved: tuple[Tensor | None, ...] = ()
        self._for_forward: tuple[Tensor | None, ...] | None = None
        self._constant: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for backward, which refuses to run if one has been changed in place.

        Args:
            *tensors: What `saved_tensors` will give, in this order.
        """
        self._saved = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `jvp`, which otherwise sees those that were kept for backward.

        Args:
            *tensors: What `saved_tensors` will give in `jvp`, in this order.
        """
        self._for_forward = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` kept, or in `jvp`, what `save_for_forward` did."""
        return self._saved

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Makes some outputs not require grad.

        Args:
            *outputs: Tensors that `forward` returns, such as indices.
        """
        self._constant = outputs

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the context has no attribute {name!r}. Set it in forward.")


def _tensor_positions(values: tuple[Any, ...]) -> list[int]:
    return [position for position, value in enumerate(values) if isinstance(value, Tensor)]


class _Call:
    """Sorts the tensors of one call from its other values. The graph holds it, so it keeps none."""

    def __init__(self, function: type["Function"], arguments: tuple[Any, ...]) -> None:
        self.function = function
        self.ctx = FunctionCtx()
        self.argument_count = len(arguments)
        self.inputs = _tensor_positions(arguments)
        self.result_count = 0
        self.outputs: list[int] = []
        # The engine keeps one list of tensors, of which each rule sees a part.
        self.for_backward = self.for_forward = slice(None)

    def note_needs(self, needs: list[bool]) -> None:
        wanted = dict(zip(self.inputs, needs, strict=True))
        self.ctx.needs_input_grad = tuple(wanted.get(i, False) for i in range(self.argument_count))

    def take_saved(self) -> tuple[Tensor | None, ...]:
        saved, more = self.ctx._saved, self.ctx._for_forward
        self.ctx._for_forward = None
        if more is None or not _core._is_in_forward_mode():
            return saved
        self.for_backward, self.for_forward = slice(len(saved)), slice(len(saved), None)
        return saved + more

    def jvp(self, saved: list[Tensor | None], tangents: list[Tensor]) -> list[Any]:
        given = dict(zip(self.inputs, tangents, strict=True))
        self.ctx._saved = tuple(saved[self.for_forward])
        results = self.function.jvp(self.ctx, *map(given.get, range(self.argument_count)))
        results = results if isinstance(results, tuple) else (results,)
        if len(results) != self.result_count:
            raise _errors.AutogradError(
                f"{self.function.__name__}.jvp returned {len(results)} tangents for "
                f"{self.result_count} results. Return None for a result without one."
            )
        return [results[position] for position in self.outputs]

    def backward(
        self, saved: list[Tensor | None], grads: list[Tensor], needs: list[bool]
    ) -> list[Any]:
        self.note_needs(needs)
        given = dict(zip(self.outputs, grads, strict=True))
        self.ctx._saved = tuple(saved[self.for_backward])
        try:
            results = self.function.backward(self.ctx, *map(given.get, range(self.result_count)))
        finally:
            self.ctx._saved = ()
        results = results if isinstance(results, tuple) else (results,)
        count = self.argument_count
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise _errors.AutogradError(
                f"{self.function.__name__}.backward returned {len(results)} gradients for {count} "
                "arguments. Return None for an argument without one."
            )
        return [results[position] for position in self.inputs]


class Function:
    """Subclass this with static `forward` and `backward` methods, and call `apply`.

    `backward` may return a sparse input's gradient in any layout; it is projected onto the pattern.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """forward(ctx, *arguments), or forward(*arguments) beside a `setup_context`."""
        raise NotImplementedError("a Function needs a static method forward.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """If overridden, fills `ctx` after a forward that does not take it."""

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """backward(ctx, *output_grads) gives one gradient, or None, for each argument."""
        raise NotImplementedError("a Function needs a static method backward.")

    @staticmethod
    def jvp(*args: Any, **kwargs: Any) -> Any:
        """jvp(ctx, *input_tangents) gives one tangent, or None, for each result.

        Without it, forward mode is derived from `backward`, which must then be differentiable.
        """
        raise NotImplementedError("this Function has no jvp of its own.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Runs forward in no-grad mode, and records the call."""
        call = _Call(cls, args)
        ctx = call.ctx
        returned: Any = None
        results: list[Any] = []

        def forward(needs: list[bool]) -> tuple[list[Tensor], tuple[Tensor | None, ...]]:
            nonlocal returned
            call.note_needs(needs)
            if cls.setup_context is Function.setup_context:
                returned = cls.forward(ctx, *args)
            else:
                cls.setup_context(ctx, args, returned := cls.forward(*args))
            results.extend(returned if isinstance(returned, tuple) else [returned])
            call.result_count, call.outputs = len(results), _tensor_positions(tuple(results))
            return [results[position] for position in call.outputs], call.take_saved()

        tensors = [args[position] for position in call.inputs]
        jvp = None if cls.jvp is Function.jvp else call.jvp
        outputs = _core._apply_function(cls.__name__, tensors, forward, call.backward, jvp)
        for position, output in zip(call.outputs, outputs, strict=True):
            is_constant = any(results[position] is marked for marked in ctx._constant)
            results[position] = output.detach() if is_constant else output
        ctx._saved = ctx._constant = ()
        return tuple(results) if isinstance(returned, tuple) else results[0]
