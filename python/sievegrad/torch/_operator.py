"""Turning a function of the engine into a pair of `torch.library` operators.

`name` computes the function. `name_backward` computes any of its derivatives, by the engine's own
rules: each of its `needs` is one backward pass, given as a bit for each operand whose gradient it
returns. The operands are the function's inputs, perhaps its result, and then the seeds of each
pass. So the second operator is its own derivative, and no graph of ours outlives a call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.utils._pytree import tree_flatten, tree_unflatten

import sievegrad as sg
from sievegrad import _core
from sievegrad._torch_memory import join_stream
from sievegrad.torch._indices import as_plain_tensors
from sievegrad.torch._interception import is_intercepted
from sievegrad.torch._listings import Listing, form_of, listing_of
from sievegrad.torch._threads import host_team

Operands = Sequence[torch.Tensor | None]

_C: Any = torch._C
_library = torch.library.Library("sievegrad", "DEF")  # type: ignore[no-untyped-call,unused-ignore]
_PATTERN = "Tensor[] indices, SymInt[] size, str layout"
_BACKENDS = _C.DispatchKey.CPU, _C.DispatchKey.CUDA


def _picked(operands: Sequence[Any], bits: int) -> list[Any]:
    return [x for i, x in enumerate(operands) if bits >> i & 1]


def _bits(flags: Sequence[bool]) -> int:
    return sum(flag << i for i, flag in enumerate(flags))


def run_passes(
    result: sg.Tensor, operands: Sequence[Any], arity: int, needs: Sequence[int], keeps_graph: bool
) -> list[sg.Tensor]:
    """The outputs of the backward passes from `result`, which is a function of the operands."""
    outputs, used = [result], arity
    for order, bits in enumerate(needs, 1):
        seeds = operands[used : used + len(outputs)]
        used += len(outputs)
        is_recorded = keeps_graph or order < len(needs)
        outputs = _core._gradients_in_place(outputs, _picked(operands, bits), seeds, is_recorded)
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
    # Sees (indices, operands, needs) of each call of `name_backward`.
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

    @torch._disable_dynamo  # type: ignore[untyped-decorator,unused-ignore]
    def dispatch(
        self, operands: Operands, needs: list[int], indices: Any, *rest: Any
    ) -> Sequence[torch.Tensor]:
        """Calls either operator. PyTorch's dispatcher takes twice as long as a small product, so
        a call that it would only hand to the kernel goes there directly."""
        if not is_intercepted(operands, indices):
            with as_plain_tensors():
                return self._differentiate(None, operands, needs, indices, *rest)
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
            return torch._disable_dynamo(called)

        library: Any = _library
        library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
        library.impl(name, kernel(self._compute), "CompositeExplicitAutograd")
        library.impl(name, kernel(self._differentiate, 1), "Autograd", with_keyset=True)
        overload = getattr(torch.ops.sievegrad, name).default
        torch.library.register_fake(overload, kernel(self._allocate), lib=library)
        torch.library.register_vmap(overload, self._batching(overload, is_forward), lib=library)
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
        device = indices[0].device
        for x in given:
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
            return [x.new_empty(x.shape) for x in _picked(operands, needs[-1])]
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
            self.on_backward(indices, operands, needs)

        def run(given: list[Any]) -> list[sg.Tensor]:
            if not needs:
                return [self.function(listing, *given, *[None] * self.takes_result, *options)]
            count = self.arity + self.takes_result
            arguments = (listing, *given[:count], *options)
            with sg.enable_grad():
                for bits in needs:
                    for x in _picked(given, bits):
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
        call = _Call(self, below, needs, len(operands), len(indices), rest)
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

    def _batching(self, overload: Any, is_forward: bool) -> Callable[..., Any]:
        def rule(info: Any, in_dims: Any, *arguments: Any) -> Any:
            (flat, tree), (dims, _) = tree_flatten(arguments), tree_flatten(in_dims)
            batched = [i for i, dim in enumerate(dims) if dim is not None]
            if is_forward and batched == [1] and self.batch_dim is not None:
                dim = self.batch_dim(flat[1].ndim - 1)
                return overload(flat[0], flat[1].movedim(dims[1], dim), *arguments[2:]), dim
            results = []
            # An empty batch takes the results' shapes from one item of zeros.
            for item in range(max(info.batch_size, 1)):
                own = list(flat)
                for i in batched:
                    own[i] = (
                        flat[i].select(dims[i], item) if info.batch_size else flat[i].sum(dims[i])
                    )
                results.append(overload(*tree_unflatten(own, tree)))
            if is_forward:
                return torch.stack(results)[: info.batch_size], 0
            stacked = [torch.stack(each)[: info.batch_size] for each in zip(*results, strict=True)]
            return stacked, [0] * len(stacked)

        return rule


@dataclass
class _Call:
    """All of a call but its tensors."""

    operator: Operator
    keys: Any  # What comes after autograd, or None if that is the kernel.
    needs: list[int]
    count: int  # Of operands.
    index_count: int
    rest: tuple[Any, ...]

    def differentiable(self, flags: Sequence[bool]) -> int:
        result = self.operator.takes_result << self.operator.arity
        return _bits(flags[: self.count]) & ~result

    def with_result(self, tensors: Sequence[Any], result: torch.Tensor | None) -> list[Any]:
        """The operands as `name_backward` takes them, and then the indices."""
        added = [result] if self.operator.takes_result and not self.needs else []
        return [*tensors[: self.count], *added, *tensors[self.count :]]

    def derivative(self, tensors: Sequence[Any], seeds: Sequence[Any], *passes: int) -> Any:
        operands, indices = tensors[: -self.index_count], list(tensors[-self.index_count :])
        return self.operator.dispatch(
            [*operands, *seeds], [*self.needs, *passes], indices, *self.rest
        )


class Sievegrad(_SingleLevelFunction):
    """The node of either operator in PyTorch's graph."""

    apply: Any

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[torch.Tensor, ...]:
        operator, operands, indices = call.operator, tensors[: call.count], [*tensors[call.count :]]
        if call.keys is None:
            outputs = operator._compute(operands, call.needs, indices, *call.rest)
        else:
            # A Function turns both modes off, but the outer levels of torch.func need them.
            with (
                torch.set_grad_enabled(_C._functorch.peek_interpreter_stack() is not None),
                forward_ad._set_fwd_grad_enabled(True),
                _C._AutoDispatchBelowAutograd(),
            ):
                if call.needs:
                    arguments = [*operands], call.needs, indices, *call.rest
                    outputs = operator.backward.redispatch(call.keys, *arguments)
                else:
                    outputs = [
                        operator.forward.redispatch(call.keys, *operands, indices, *call.rest)
                    ]
        ctx.call, ctx.types = call, [(y.shape, y.dtype, y.device) for y in outputs]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*call.with_result(tensors, outputs[0]))
        ctx.save_for_forward(*call.with_result(tensors, None))
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor | None) -> Any:
        call, tensors = ctx.call, ctx.saved_tensors
        bits = call.differentiable(ctx.needs_input_grad[1:])
        positions = range(call.count + call.index_count)
        if not bits or all(grad is None for grad in grads):
            return None, *(None for _ in positions)
        found = iter(call.derivative(tensors, _or_zeros(grads, ctx.types), bits))
        return None, *(next(found) if bits >> i & 1 else None for i in positions)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: torch.Tensor | None) -> Any:
        """A gradient is linear in its seeds, and its gradient in those is the tangent."""
        call = ctx.call
        bits = call.differentiable([tangent is not None for tangent in tangents])
        zeros = _or_zeros([None] * len(ctx.types), ctx.types)
        if not bits:
            return tuple(zeros)
        with forward_ad._set_fwd_grad_enabled(True):  # Outer levels have tangents too.
            primals = [
                x if x is None or not x.is_floating_point() else torch._unpack_dual(x, 0)[0]
                for x in ctx.saved_tensors
            ]
            of_seeds = ((1 << len(zeros)) - 1) << (len(primals) - call.index_count)
            return tuple(
                call.derivative(primals, [*zeros, *_picked(tangents, bits)], bits, of_seeds)
            )


def _or_zeros(grads: Operands, types: Sequence[Any]) -> list[torch.Tensor]:
    return [
        torch.zeros(shape, dtype=dtype, device=device) if grad is None else grad
        for grad, (shape, dtype, device) in zip(grads, types, strict=True)
    ]
