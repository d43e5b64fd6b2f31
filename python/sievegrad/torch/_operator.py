"""Turning a function of the engine into a pair of `torch.library` operators.

`name` computes the function. `name_backward` computes any of its derivatives, by the engine's own
rules: each of its `needs` is one backward pass, given as a bit for each operand whose gradient it
returns. The operands are the function's inputs, perhaps its result, and then the seeds of each
pass. So the second operator is its own derivative, and no graph of ours outlives a call.

Building the graph again costs little: under `UnreadProducts` a product makes its node but computes
nothing, and a solve reuses its factors. Operators take tensors alone, so a checked pattern and its
plans are kept on the index tensors' storage, whose copy-on-write state shows any write.
`OfferedMemory` lets results land in PyTorch's blocks. A call that no mode, transform, autocast or
profiler would see skips the dispatcher.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import forward_ad

import sievegrad as sg
from sievegrad import _core
from sievegrad._torch_memory import join_stream
from sievegrad.torch._batching import register_batching
from sievegrad.torch._indices import as_plain_tensors
from sievegrad.torch._interception import is_intercepted, uncompiled
from sievegrad.torch._listings import Listing, form_of, listing_of
from sievegrad.torch._node import Call, Operands, Sievegrad, picked
from sievegrad.torch._threads import host_team

_C: Any = torch._C
_library = torch.library.Library("sievegrad", "DEF")  # type: ignore[no-untyped-call,unused-ignore]
_PATTERN = "Tensor[] indices, SymInt[] size, str layout"
_DTYPES = torch.float32, torch.float64, torch.bfloat16, torch.float16
_BACKENDS = _C.DispatchKey.CPU, _C.DispatchKey.CUDA


def run_passes(
    result: sg.Tensor, operands: Sequence[Any], arity: int, needs: Sequence[int], keeps_graph: bool
) -> list[sg.Tensor]:
    """The outputs of the backward passes from `result`, which is a function of the operands."""
    outputs, used = [result], arity
    for order, bits in enumerate(needs, 1):
        seeds = operands[used : used + len(outputs)]
        used += len(outputs)
        is_recorded = keeps_graph or order < len(needs)
        outputs = _core._gradients_in_place(outputs, picked(operands, bits), seeds, is_recorded)
    return outputs


def _capsule(x: torch.Tensor | None) -> Any:
    if x is None:
        return None
    # PyTorch resolves these lazy forms for a kernel, but not within a list of optional tensors.
    return _C._to_dlpack(x.clone() if x.is_neg() or x._is_zerotensor() else x)


@dataclass(eq=False)
class Operator:
    """Its arguments are the tensors `inputs`, a pattern's indices, size and layout, and `options`.

    If the pattern has values, they are the first input.
    """

    name: str
    inputs: Sequence[str]
    options: Sequence[str]
    # Takes (*inputs, size, *options), refuses what does not fit, and returns the result's shape.
    shape: Callable[..., Sequence[int]]
    # Takes (listing, *inputs, *options), on the engine's tensors.
    function: Callable[..., sg.Tensor]
    # Whether the result is a linear function of one product, which backward need not compute.
    # Autocast gives such an operator the half type, and any other float32.
    is_product: bool = False
    # Whether `function` takes, after the inputs, None or its own result to spare it work.
    takes_result: bool = False
    # Whether it keeps arrays for later calls, which must then not land in a result's memory.
    keeps_arrays: bool = False
    # The dimension along which the second input takes a batch of vmap, given its rank without one.
    batch_dim: Callable[[int], int] | None = None
    # Sees (indices, size, operands, needs) of each call of `name_backward`.
    on_backward: Callable[..., None] | None = None

    def __post_init__(self) -> None:
        rest = ", ".join([_PATTERN, *self.options])
        self.arity = len(self.inputs)
        self.forward = self._define(self.name, f"({', '.join(self.inputs)}, {rest}) -> Tensor")
        self.backward = self._define(
            f"{self.name}_backward", f"(Tensor?[] operands, int[] needs, {rest}) -> Tensor[]"
        )
        for device in "CPU", "CUDA":
            _library.impl(self.name, self._autocasting(device), f"Autocast{device}")  # type: ignore[no-untyped-call,unused-ignore]

    def __call__(self, *arguments: Any) -> torch.Tensor:
        if torch.compiler.is_compiling():
            with as_plain_tensors():
                result: torch.Tensor = self.forward(*arguments)
        else:
            result = self.dispatch(arguments[: self.arity], [], *arguments[self.arity :])[0]
        return result

    @uncompiled
    def dispatch(
        self, operands: Operands, needs: list[int], indices: Any, *rest: Any
    ) -> Sequence[torch.Tensor]:
        """Calls either operator. PyTorch's dispatcher takes twice as long as a small product, so
        a call that it would only hand to the kernel goes there directly."""
        if not is_intercepted(operands, indices):
            with as_plain_tensors():
                return self._differentiate(None, operands, needs, indices, *rest)
        for x in operands:
            if x is not None and not isinstance(x, torch.Tensor | torch.fx.Proxy):
                kind = f"{type(x).__module__}.{type(x).__name__}"
                raise sg.TypeError(f"{self.name}: expected a torch.Tensor, not a {kind}.")
            if isinstance(x, torch.Tensor) and x.is_nested:
                raise sg.LayoutError(f"{self.name}: an operand is nested. Pass its values().")
        if needs:
            return list(self.backward(operands, needs, indices, *rest))
        return [self.forward(*operands, indices, *rest)]

    def _define(self, name: str, schema: str) -> Any:
        arity, is_forward = self.arity, name == self.name

        def kernel(method: Callable[..., list[torch.Tensor]], leading: int = 0) -> Any:
            """Gives `method` both operators' arguments in the form of `name_backward`."""

            def called(*arguments: Any) -> Any:
                if not is_forward:
                    return method(*arguments)
                end = leading + arity
                return method(*arguments[:leading], arguments[leading:end], [], *arguments[end:])[0]

            # PyTorch's compiler would otherwise trace a kernel that runs after a graph break.
            return uncompiled(called)

        library: Any = _library
        library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
        library.impl(name, kernel(self._compute), "CompositeExplicitAutograd")
        library.impl(name, kernel(self._differentiate, 1), "Autograd", with_keyset=True)
        overload = getattr(torch.ops.sievegrad, name).default
        torch.library.register_fake(overload, kernel(self._allocate), lib=library)
        register_batching(library, overload, self.batch_dim if is_forward else None)
        return overload

    def _allocate(
        self,
        operands: Operands,
        needs: list[int],
        indices: Any,
        size: Any,
        layout: str,
        *options: Any,
    ) -> list[torch.Tensor]:
        given = [x for x in operands if x is not None]
        for declared, x in zip(self.inputs, operands, strict=False):
            if x is None and "?" not in declared:
                raise sg.TypeError(f"{self.name}: {declared.split()[1]} is None, and no tensor.")
        device, dtype = indices[0].device, given[0].dtype
        for x in given:
            if x.dtype != dtype or dtype not in _DTYPES:
                named = zip(self.inputs, operands, strict=False)
                found = (f"{k.split()[1]} is {x.dtype}" for k, x in named if x is not None)
                raise sg.DTypeError(
                    f"{self.name}: takes one real floating dtype, but {' and '.join(found)}. "
                    "Convert with to()."
                )
            if x.layout != torch.strided:
                raise sg.LayoutError(
                    f"{self.name}: only the pattern is sparse, but an operand is {x.layout}. "
                    "Call to_dense() on it."
                )
            if x.device != device:
                raise sg.DeviceError(
                    f"{self.name}: the pattern is on {device}, and an operand on {x.device}. "
                    "Move one with to()."
                )
        shape = self.shape(*operands[: self.arity], size, *options)
        if needs:
            return [x.new_empty(x.shape) for x in picked(operands, needs[-1])]
        return [given[0].new_empty(shape)]

    def _compute(
        self,
        operands: Operands,
        needs: list[int],
        indices: Any,
        size: Any,
        layout: str,
        *options: Any,
    ) -> list[torch.Tensor]:
        outputs = self._allocate(operands, needs, indices, size, layout, *options)
        listing = self._listing(outputs[0], indices, form_of(size, layout, operands[0]))
        if needs and self.on_backward is not None:
            self.on_backward(indices, size, operands, needs)

        def run(given: list[Any]) -> list[sg.Tensor]:
            if not needs:
                return [self.function(listing, *given, *[None] * self.takes_result, *options)]
            count = self.arity + self.takes_result
            arguments = (listing, *given[:count], *options)
            with sg.enable_grad():
                for bits in needs:
                    for x in picked(given, bits):
                        x.requires_grad_()
                if self.is_product:
                    result = _core._without_products(self.function, arguments)
                else:
                    result = self.function(*arguments)
                return run_passes(result, given, count, needs, keeps_graph=False)

        capsules = [*map(_capsule, operands)], [*map(_capsule, outputs)]
        _core._fill_results(run, *capsules, self.keeps_arrays, host_team())
        return outputs

    def _listing(self, output: torch.Tensor, indices: Any, form: tuple[Any, ...]) -> Listing:
        if output.is_cpu:
            return listing_of(self.name, indices, form)
        if not output.is_cuda:
            raise sg.DeviceError(f"{self.name}: an operand is on {output.device}, not cpu or cuda.")
        join_stream(str(output.device))
        listing = listing_of(self.name, indices, form)
        listing.is_in_cuda_graph |= torch.cuda.is_current_stream_capturing()
        return listing

    def _differentiate(
        self, keys: Any, operands: Operands, needs: list[int], indices: Any, *rest: Any
    ) -> list[torch.Tensor]:
        below = None if keys is None else keys & _C._after_autograd_keyset
        if below is not None and below.highestPriorityTypeId() in _BACKENDS:
            below = None
        is_recorded = torch.is_grad_enabled() and any(
            x is not None and x.requires_grad for x in operands
        )
        if below is None and not is_recorded and forward_ad._current_level < 0:
            return self._compute(operands, needs, indices, *rest)
        call = Call(self, below, needs, len(operands), len(indices), rest)
        # torch.func calls this kernel once for each of its levels, as it does PyTorch's own.
        was_allowed = _C._functorch.get_single_level_autograd_function_allowed()
        _C._functorch.set_single_level_autograd_function_allowed(True)
        try:
            return list(Sievegrad.apply(call, *operands, *indices))
        finally:
            _C._functorch.set_single_level_autograd_function_allowed(was_allowed)

    def _autocasting(self, device: str) -> Callable[..., Any]:
        keys = _C.DispatchKeySet(getattr(_C.DispatchKey, f"Autocast{device}"))

        def kernel(*arguments: Any) -> Any:
            dtype = torch.get_autocast_dtype(device.lower()) if self.is_product else torch.float32
            inputs = [
                x if x is None or not x.is_floating_point() or x.itemsize > 4 else x.to(dtype)
                for x in arguments[: self.arity]
            ]
            with _C._ExcludeDispatchKeyGuard(keys):
                return self.forward(*inputs, *arguments[self.arity :])

        return kernel
