"""A call of an operator as a node of PyTorch's graph, in reverse and in forward mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

if TYPE_CHECKING:
    from sievegrad.torch._operator import Operator

Operands = Sequence[torch.Tensor | None]

_C: Any = torch._C


def picked(operands: Sequence[Any], bits: int) -> list[Any]:
    return [x for i, x in enumerate(operands) if bits >> i & 1]


def _bits(flags: Sequence[bool]) -> int:
    return sum(flag << i for i, flag in enumerate(flags))


@dataclass
class Call:
    """All of a call but its tensors."""

    operator: "Operator"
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
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Any) -> tuple[torch.Tensor, ...]:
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
                call.derivative(primals, [*zeros, *picked(tangents, bits)], bits, of_seeds)
            )


def _or_zeros(grads: Operands, types: Sequence[Any]) -> list[torch.Tensor]:
    return [
        torch.zeros(shape, dtype=dtype, device=device) if grad is None else grad
        for grad, (shape, dtype, device) in zip(grads, types, strict=True)
    ]
