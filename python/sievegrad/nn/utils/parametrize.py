"""Attributes of a module that are computed from other parameters each time they are read."""

from collections.abc import Sequence
from typing import Any, TypeVar

from sievegrad import _errors
from sievegrad._core import Tensor
from sievegrad._grad_mode import no_grad
from sievegrad.nn._containers import ModuleDict, ModuleList
from sievegrad.nn._module import Module, Parameter

__all__ = [
    "ParametrizationList",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
]

_Owner = TypeVar("_Owner", bound=Module)


def _inverted(steps: Sequence[Module], value: Any) -> list[Tensor]:
    """The tensors from which `steps` compute `value`. A step without an inverse keeps it."""
    with no_grad():
        for step in reversed(steps):
            value = step.right_inverse(value) if hasattr(step, "right_inverse") else value
    return [value] if isinstance(value, Tensor) else list(value)


class ParametrizationList(ModuleList):
    """The steps that compute one attribute, and what they start from.

    That is `original`, or if the first step takes several tensors, `original0` and so on.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor) -> None:
        super().__init__(modules)
        self._is_prunable = False
        tensors = _inverted(modules, original)
        self._names = [
            f"original{i}" if len(tensors) > 1 else "original" for i in range(len(tensors))
        ]
        if len(tensors) == 1:  # It stays the same object, which an optimizer may already have.
            original.data = tensors[0]
        for name, tensor in zip(self._names, tensors, strict=True):
            kept = original if len(tensors) == 1 else tensor
            if isinstance(original, Parameter):
                setattr(
                    self,
                    name,
                    kept if len(tensors) == 1 else Parameter(kept, original.requires_grad),
                )
            else:
                self.register_buffer(name, kept)

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names]

    def prunable_weights(self) -> list[Tensor]:
        return self._originals()[-1:] if self._is_prunable else []

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that they give `value`. Assigning to the attribute calls this."""
        if not all(hasattr(step, "right_inverse") for step in self):
            raise _errors.ValueError(
                "cannot assign to a parametrized tensor, since a step has no right_inverse."
            )
        for original, tensor in zip(self._originals(), _inverted(list(self), value), strict=True):
            original.data = tensor.detach().clone()

    def forward(self) -> Tensor:
        """The attribute's value."""
        first, *rest = self
        value: Tensor = first(*self._originals())
        for step in rest:
            value = step(value)
        return value


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that attribute of the module, or any, is computed."""
    if tensor_name is None:
        return isinstance(module._modules.get("parametrizations"), ModuleDict)
    return module._parametrization_of(tensor_name) is not None


def register_parametrization(
    module: _Owner, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Owner:
    """Makes a parameter or buffer the result of `parametrization`, in `module.parametrizations`.

    Unless it is `unsafe`, the result must have the tensor's shape and dtype.
    """
    earlier = module._parametrization_of(tensor_name)
    is_own = module._registry_of(tensor_name) in ("_parameters", "_buffers")
    tensor = getattr(module, tensor_name) if is_own or earlier is not None else None
    if tensor is None:
        raise _errors.ValueError(
            f"{type(module).__name__} has no parameter or buffer {tensor_name!r}."
        )
    parametrization.train(module.training)
    if not unsafe:
        given = _inverted([parametrization], tensor) if earlier is None else [tensor]
        result = parametrization(*given)
        if (result.shape, result.dtype) != (tensor.shape, tensor.dtype):
            raise _errors.ValueError(
                f"the parametrization turns {tensor.dtype.name} {tensor.shape} into "
                f"{result.dtype.name} {result.shape}. Pass unsafe=True if that is meant."
            )
    if earlier is not None:
        earlier.append(parametrization)
        return module
    steps = ParametrizationList([parametrization], tensor)
    # Only a step that keeps a pattern can promise that pruning its input prunes the weight.
    is_weight = any(tensor is weight for weight in module.prunable_weights())
    steps._is_prunable = is_weight and getattr(parametrization, "_keeps_pattern", False)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    return module


def remove_parametrizations(
    module: _Owner, tensor_name: str, leave_parametrized: bool = True
) -> _Owner:
    """Makes the attribute a parameter or buffer again, with its present or its original value."""
    steps = module._parametrization_of(tensor_name)
    if steps is None:
        raise _errors.ValueError(f"{type(module).__name__}'s {tensor_name!r} is not parametrized.")
    first, *others = steps._originals()
    if others and not leave_parametrized:
        raise _errors.ValueError(
            f"{tensor_name!r} is computed from several tensors, so it has no original value."
        )
    if leave_parametrized:
        value = steps().detach()
        if not others:
            first.data = value
        else:
            first = Parameter(value, first.requires_grad) if isinstance(first, Parameter) else value
    del module.parametrizations[tensor_name]
    if not module.parametrizations:
        del module.parametrizations
    if isinstance(first, Parameter):
        module.register_parameter(tensor_name, first)
    else:
        module.register_buffer(tensor_name, first)
    return module
