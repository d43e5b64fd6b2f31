"""Our checker on PyTorch's functions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import sievegrad as sg
from sievegrad.torch._sharing import share


def _ours(t: torch.Tensor) -> sg.Tensor:
    return share(t).clone()


def _reaches(outputs: Sequence[torch.Tensor], seeds: Sequence[Any], x: torch.Tensor) -> bool:
    (grad,) = torch.autograd.grad(outputs, x, seeds, retain_graph=True, allow_unused=True)
    return grad is not None


def gradcheck(
    func: Callable[..., Any], inputs: torch.Tensor | Sequence[Any], **options: Any
) -> sg.autograd.GradcheckReport:
    """Runs `sievegrad.autograd.gradcheck` on a function of PyTorch's tensors.

    Gradients may come in any layout. They are compared at their input's stored entries.

    Args:
        func: The function to check. It must compute from its arguments, which are copies of
            `inputs`.
        inputs: A PyTorch tensor, or a sequence of arguments. Those that require grad are checked.
        **options: The keywords of `sievegrad.autograd.gradcheck`.

    Returns:
        A `GradcheckReport`, which is true if the gradient was shown to be right.

    Raises:
        GradcheckError: The gradient is wrong or undecided, and `raise_exception` is not False.

    Example:
        >>> import torch
        >>> from sievegrad.torch import gradcheck
        >>> x = torch.tensor([0.5, 2.0], dtype=torch.float64, requires_grad=True)
        >>> bool(gradcheck(torch.sin, x))
        True
    """
    __tracebackhide__ = True
    given = [inputs] if isinstance(inputs, torch.Tensor) else list(inputs)

    gpus = {t.device.index for t in given if isinstance(t, torch.Tensor) and t.is_cuda}

    class InPyTorch(sg.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            ctx.leaves = [
                x.to_torch().requires_grad_(t.requires_grad) if isinstance(t, torch.Tensor) else t
                for x, t in zip(arguments, given, strict=True)
            ]
            with torch.enable_grad(), torch.random.fork_rng(gpus):  # type: ignore[no-untyped-call,unused-ignore]
                results = func(*ctx.leaves)
            results = results if isinstance(results, tuple | list) else [results]
            ctx.results = [y for y in results if isinstance(y, torch.Tensor)]
            return tuple(map(_ours, ctx.results))

        @staticmethod
        def backward(ctx: Any, *seeds: sg.Tensor) -> Any:
            pairs = zip(ctx.results, seeds, strict=True)
            tracked = [(y, seed.to_torch()) for y, seed in pairs if y.requires_grad]
            wanted = [i for i, x in enumerate(ctx.leaves) if getattr(x, "requires_grad", False)]
            grads: list[sg.Tensor | None] = [None] * len(given)
            if tracked:
                outputs, weights = zip(*tracked, strict=True)
                leaves = [ctx.leaves[i] for i in wanted]
                found = torch.autograd.grad(
                    outputs, leaves, weights, retain_graph=True, allow_unused=True
                )
                for i, grad in zip(wanted, found, strict=True):
                    grads[i] = None if grad is None else _ours(grad)
                    if grad is None and _reaches(outputs, weights, given[i]):
                        raise sg.ValueError(
                            f"gradcheck: the function uses input {i} itself, and not the copy "
                            "that it is given. Compute from the arguments."
                        )
            return tuple(grads)

    ours = [
        _ours(t).requires_grad_(t.requires_grad) if isinstance(t, torch.Tensor) else None
        for t in given
    ]
    return sg.autograd.gradcheck(InPyTorch.apply, ours, **options)
