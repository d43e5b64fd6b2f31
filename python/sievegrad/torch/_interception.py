"""Telling whether anything in PyTorch would act on a call before its kernel does."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch

from sievegrad.torch._indices import Indices

_C: Any = torch._C
_Function = TypeVar("_Function", bound=Callable[..., Any])


def uncompiled(function: _Function) -> _Function:
    """`torch.compiler.disable`, which does not load the compiler until the function is called."""
    return cast(_Function, vars(torch)["_disable_dynamo"](function))


def _all_but(*names: str) -> int:
    sets = (_C.DispatchKeySet(getattr(_C.DispatchKey, name)) for name in names)
    return int(~functools.reduce(operator.or_, sets).raw_repr())


# Every mode, transform and tracer puts a key of its own into the thread's set or a tensor's.
_UNUSUAL_IN_THREAD = _all_but("BackendSelect", "ADInplaceOrView")
_UNUSUAL_IN_TENSOR = _all_but(
    *("CPU", "AutogradCPU", "AutocastCPU", "CUDA", "AutogradCUDA", "AutocastCUDA"),
    "ADInplaceOrView",
)
_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter, Indices


def is_intercepted(
    operands: Sequence[torch.Tensor | None], indices: Sequence[torch.Tensor]
) -> bool:
    if (
        _C._dispatch_tls_local_include_set().raw_repr() & _UNUSUAL_IN_THREAD
        or _C._is_torch_function_mode_enabled()
        or _C._is_any_autocast_enabled()
        or _C._autograd._profiler_enabled()
    ):
        return True
    for x in operands:
        if x is not None and (
            type(x) not in _PLAIN_TYPES or _C._dispatch_keys(x).raw_repr() & _UNUSUAL_IN_TENSOR
        ):
            return True
    return any(type(x) not in _PLAIN_TYPES for x in indices)
