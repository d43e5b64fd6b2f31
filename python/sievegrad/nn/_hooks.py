"""The hooks around a module's call, and around its part of the backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sievegrad import _core, _errors
from sievegrad._core import Tensor
from sievegrad._methods import RemovableHandle
from sievegrad.autograd._function import Function

_Grads = tuple[Tensor | None, ...]


@dataclass(eq=False)
class Hook:
    kind: str  # One of "forward_pre", "forward", "backward_pre" and "backward".
    call: Callable[..., Any]
    takes_keywords: bool = False


def add(module: Any, hook: Hook, prepend: bool) -> RemovableHandle:
    if not callable(hook.call):
        raise TypeError(f"the hook is {type(hook.call).__name__}, which cannot be called.")
    hooks = vars(module).setdefault("_call_hooks", [])
    hooks.insert(0 if prepend else len(hooks), hook)
    return RemovableHandle(lambda: hook in hooks and hooks.remove(hook))


class _Watched(Function):
    """Returns its tensors, and passes all their gradients through a function at once."""

    @staticmethod
    def forward(ctx: Any, watch: Callable[[_Grads], _Grads], *tensors: Tensor) -> Any:
        ctx.watch = watch
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return None, *ctx.watch(grads)


def _tracked(items: tuple[Any, ...]) -> list[int]:
    return [at for at, x in enumerate(items) if isinstance(x, Tensor) and x.requires_grad]


def _watched(
    items: tuple[Any, ...], watch: Callable[[_Grads], _Grads], *, are_inputs: bool = False
) -> tuple[Any, ...]:
    """`watch` sees a gradient for each item that requires one, and None for the others.

    As in PyTorch, the other floating tensors among inputs get zeros.
    """
    tracked, count = _tracked(items), len(items)
    if not tracked:
        return items
    floating = [at for at, x in enumerate(items) if isinstance(x, Tensor) and x.is_floating_point()]
    positions = floating if are_inputs else tracked

    def on_grads(grads: _Grads) -> _Grads:
        changed = watch(tuple(map(dict(zip(positions, grads, strict=True)).get, range(count))))
        return tuple(changed[at] for at in positions)

    results = _Watched.apply(on_grads, *(items[at] for at in positions))
    replaced = dict(zip(positions, results, strict=True))
    return tuple(replaced[at] if at in tracked else item for at, item in enumerate(items))


class _BackwardCall:
    """The backward hooks of one call. The graph holds it, so it keeps no input or output."""

    def __init__(self, module: Any, hooks: list[Hook], arguments: tuple[Any, ...]) -> None:
        self.module, self.hooks = module, hooks
        self.argument_count, self.has_inputs = len(arguments), bool(_tracked(arguments))
        self.grad_output: _Grads | None = None

    def _run(self, kind: str, grads: _Grads, *rest: _Grads) -> _Grads:
        for hook in self.hooks:
            result = hook.call(self.module, grads, *rest) if hook.kind == kind else None
            if result is None:
                continue
            if not isinstance(result, tuple | list) or len(result) != len(grads):
                raise _errors.AutogradError(
                    f"a backward hook of {type(self.module).__name__} must return None, or a "
                    f"tuple of {len(grads)} gradients."
                )
            grads = tuple(result)
        return grads

    def at_outputs(self, grads: _Grads) -> _Grads:
        grads = self._run("backward_pre", grads)
        if self.has_inputs:
            self.grad_output = grads
        elif any(
            x is not None for x in self._run("backward", (None,) * self.argument_count, grads)
        ):
            raise _errors.AutogradError(
                f"a backward hook of {type(self.module).__name__} returned a gradient, but no "
                "input requires one."
            )
        return grads

    def at_inputs(self, grads: _Grads) -> _Grads:
        # A pass of a higher order may come here without passing the outputs.
        grad_output, self.grad_output = self.grad_output, None
        return grads if grad_output is None else self._run("backward", grads, grad_output)

    def watch_result(self, result: Any) -> Any:
        if isinstance(result, Tensor):
            return _watched((result,), self.at_outputs)[0]
        if not isinstance(result, tuple):
            raise _errors.AutogradError(
                f"{type(self.module).__name__} has a backward hook, so it must return a tensor or "
                f"a tuple, not {type(result).__name__}."
            )
        return getattr(result, "_make", tuple)(_watched(result, self.at_outputs))


def _changed_arguments(
    module: Any, hook: Hook, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook.call(module, args, kwargs) if hook.takes_keywords else hook.call(module, args)
    if result is None:
        return args, kwargs
    if not hook.takes_keywords:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise _errors.TypeError("a pre-hook with_kwargs must return None or (args, kwargs).")
    return tuple(result[0]), result[1]


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    hooks: list[Hook] = list(module._call_hooks)
    for hook in hooks:
        if hook.kind == "forward_pre":
            args, kwargs = _changed_arguments(module, hook, args, kwargs)
    backward = None
    if _core.is_grad_enabled() and any(hook.kind.startswith("backward") for hook in hooks):
        backward = _BackwardCall(module, hooks, args)
        args = _watched(args, backward.at_inputs, are_inputs=True)
    result = _core._call_per_rank(module.forward, args, kwargs)
    for hook in list(module._call_hooks):
        if hook.kind == "forward":
            given = (args, kwargs) if hook.takes_keywords else (args,)
            replacement = hook.call(module, *given, result)
            result = result if replacement is None else replacement
    return result if backward is None else backward.watch_result(result)
