"""A layer's `weight`: a sparse PyTorch tensor on the memory of its values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import torch

import sievegrad as sg
from sievegrad.torch._indices import as_plain_tensors
from sievegrad.torch._recording import record_other_use
from sievegrad.torch._sharing import pattern_of, share

_OPERATORS = "add sub mul div truediv floordiv mod pow and or xor lshift rshift"
_WRITING_OPERATORS = {"__setitem__", *(f"__i{name}__" for name in _OPERATORS.split())}
_INDEX_ACCESSORS = {
    *("crow_indices", "col_indices", "ccol_indices", "row_indices", "indices", "_indices")
}
# Of a strided weight these give views, and of a sparse one copies.
_SELECTIONS = {"__getitem__", "select", "narrow", "unbind"}
_data: Any = torch.Tensor.data


def refuse(action: str) -> NoReturn:
    raise sg.LayoutError(
        f"SparseLinear: {action} is not supported on the sparse `weight`. Use the parameter "
        "`values`, which holds its stored entries, or make a new layer with from_weight()."
    )


def applied(function: Any, *arguments: Any) -> torch.Tensor:
    result: torch.Tensor = function.apply(*arguments)
    return result


def _listed(x: Any) -> Sequence[Any]:
    return x if isinstance(x, list | tuple) else [x]


def _written(func: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
    """The arguments that a call writes to, by PyTorch's naming conventions."""
    in_place = name.endswith("_") and not name.endswith("__") and name != "requires_grad_"
    if in_place or name in _WRITING_OPERATORS or kwargs.get("inplace") or func == _data.__set__:
        return _listed(args[0]) if args else list(kwargs.values())
    return _listed(kwargs.get("out"))


def _differentiated(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
    """The tensors whose gradients a call asks for."""
    if func is torch.autograd.grad:
        return _listed(args[1])
    return _listed(kwargs.get("inputs")) if func is torch.autograd.backward else []


def _values_storage(x: torch.Tensor) -> Any:
    if x.layout != torch.strided:
        x = x._values() if x.is_sparse else x.detach().values()
    return x.untyped_storage()


class ReadOnly(torch.Tensor):
    """A view or part of a weight. A write to it would be lost, or would break the pattern."""

    @classmethod
    def __torch_function__(
        cls,
        func: Any,
        types: Iterable[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").partition(".")[0]
        if any(isinstance(x, ReadOnly) for x in _written(func, name, args, kwargs)):
            refuse("assigning to data" if name == "__set__" else f"writing with {name}")
        if any(isinstance(x, Weight) for x in _differentiated(func, args, kwargs)):
            # The layer computes from the values, so its own share would be missing.
            refuse("asking autograd for the gradient")
        with as_plain_tensors():
            result = func(*args, **kwargs)
            source = args[0] if args else kwargs.get("input")
            if not isinstance(source, ReadOnly):
                return result
            if name in _INDEX_ACCESSORS:
                result = result.clone()
            for part in _listed(result):
                if type(part) is torch.Tensor and (
                    name in _INDEX_ACCESSORS or name in _SELECTIONS or _is_view(part, source)
                ):
                    part.__class__ = ReadOnly  # as_subclass() does not take sparse tensors.
            return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.detach().clone().__reduce_ex__(protocol)  # type: ignore[no-untyped-call,unused-ignore]

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.detach().clone()

    def __repr__(self) -> str:  # type: ignore[override,unused-ignore]
        with as_plain_tensors():
            return repr(self.detach())


def _is_view(result: torch.Tensor, source: torch.Tensor) -> bool:
    """The values of a sparse tensor do not count, since a write to them takes effect."""
    if result.is_mkldnn or (result.layout == torch.strided and source.layout != torch.strided):
        return False
    return _values_storage(result) is _values_storage(source)


class Weight(ReadOnly):
    """The whole weight, which leaves to the parameter what belongs to a leaf."""

    _parameter: torch.Tensor
    _skeleton: "Skeleton"

    def values(self) -> torch.Tensor:
        return self._parameter.view_as(self._parameter)

    def requires_grad_(self, requires_grad: bool = True) -> torch.Tensor:  # type: ignore[override,unused-ignore]
        return self._skeleton.weight(self._parameter.requires_grad_(requires_grad))

    @property
    def requires_grad(self) -> bool:  # type: ignore[override,unused-ignore]
        return self._parameter.requires_grad

    @property
    def grad(self) -> torch.Tensor | None:  # type: ignore[override,unused-ignore]
        grad = self._parameter.grad
        return None if grad is None else self._skeleton.weight(grad)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "requires_grad":
            self._parameter.requires_grad_(value)
        elif name == "grad":
            refuse("assigning to grad")
        else:
            super().__setattr__(name, value)

    def register_hook(self, hook: Any) -> NoReturn:
        refuse("a hook")  # The layer computes from the values, so it would never be called.

    register_post_accumulate_grad_hook = register_hook


class Skeleton:
    """A layer's pattern in BSR or else CSR, as a tensor of ours and as PyTorch's index arrays."""

    def __init__(self, pattern: sg.Tensor) -> None:
        self.pattern = pattern if pattern.blocksize else pattern_of(pattern.to_sparse_csr())
        with torch.inference_mode(False):  # They are kept, and may be used in training.
            self._indices = [x.to_torch().clone() for x in sg.to_parts(self.pattern)[1][:2]]

    def matrix(self, values: torch.Tensor) -> torch.Tensor:
        """Outside the graph, on the memory of `values`."""
        offsets, indices = self._indices
        return torch.sparse_compressed_tensor(
            offsets,
            indices,
            values.detach(),
            self.pattern.shape,
            layout=torch.sparse_bsr if self.pattern.blocksize else torch.sparse_csr,
            device=values.device,
            check_invariants=False,
        )

    def weight(self, values: torch.Tensor) -> torch.Tensor:
        weight: Any = applied(_Assemble, self, values)
        weight.__class__ = Weight
        weight._parameter, weight._skeleton = values, self
        return weight  # type: ignore[no-any-return]


class _Assemble(torch.autograd.Function):
    """The sparse matrix with these values."""

    @staticmethod
    def forward(ctx: Any, skeleton: Skeleton, values: torch.Tensor) -> torch.Tensor:
        ctx.skeleton = skeleton
        ctx.save_for_backward(values)
        return skeleton.matrix(values)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        # The matrix counts writes apart from the values. Unpacking these raises if they changed.
        (values,) = ctx.saved_tensors
        record_other_use(values)
        return None, applied(_Sample, ctx.skeleton, grads[0]).view_as(values)


class _Sample(torch.autograd.Function):
    """The entries on the pattern, of a matrix in any layout."""

    @staticmethod
    def forward(ctx: Any, skeleton: Skeleton, matrix: torch.Tensor) -> torch.Tensor:
        ctx.skeleton, ctx.is_strided = skeleton, matrix.layout == torch.strided
        sampled: torch.Tensor = share(matrix).sparse_mask(skeleton.pattern).values().to_torch()
        return sampled.clone()

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> Any:
        matrix = applied(_Assemble, ctx.skeleton, grads[0].contiguous())
        return None, matrix.to_dense() if ctx.is_strided else matrix
