"""Parameter and Module: a tree of named tensors."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._grad_mode import no_grad
from sievegrad._methods import RemovableHandle
from sievegrad.nn import _hooks
from sievegrad.nn._loading import copies_to_load, takes_new_data

_Member = TypeVar("_Member")
_REGISTRIES = ("_parameters", "_buffers", "_modules")


class Parameter(Tensor):
    """A leaf, in any layout, that a Module lists when it is assigned to an attribute."""

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__(data)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that a Module takes as by `register_buffer` when it is assigned to an attribute."""

    def __init__(self, data: Tensor, *, persistent: bool = True) -> None:
        super().__init__(data)
        self.requires_grad, self.persistent = data.requires_grad, persistent


def _as_parameter(x: Tensor) -> Parameter:
    return x if isinstance(x, Parameter) else Parameter(x)


class _MissingMemberError(_errors.ValueError, AttributeError):
    """PyTorch raises an AttributeError here."""


class IncompatibleKeys(NamedTuple):
    """The names that `load_state_dict` found on one side only."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _once(named: Iterable[tuple[str, _Member]]) -> Iterator[tuple[str, _Member]]:
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A part of a model. Subclass it, assign parameters and modules, and define `forward`.

    Note:
        A parameter that is registered in two places is tied.
    """

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, "Module | None"]
    _transient: set[str]

    _may_have_ranks = False  # Until a DataParallel is made, calls save the cost of its guard.

    def __init__(self) -> None:
        vars(self).update({name: {} for name in _REGISTRIES}, training=True, _transient=set())

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"{type(self).__name__} has no forward.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "_call_hooks" in self.__dict__:
            return _hooks.call_with_hooks(self, args, kwargs)
        if Module._may_have_ranks:
            return _core._call_per_rank(self.forward, args, kwargs)
        return self.forward(*args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for hook in vars(self).pop("_forward_hooks", ()):  # As earlier releases pickled them.
            self.register_forward_hook(hook)

    def prunable_weights(self) -> list[Tensor]:
        """Lists the parameters that `sparsity.sparsify` may make sparse.

        Override it in a layer of your own whose `forward` works with a sparse weight.

        Returns:
            Some of this module's own parameters, without those of submodules. By default, none.
        """
        return []

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, arguments) before `forward`. A result replaces the arguments.

        `with_kwargs` passes the keywords too, and a result is then (arguments, keywords).
        """
        return _hooks.add(self, _hooks.Hook("forward_pre", hook, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, arguments, output) after `forward`. A result replaces the output.

        `with_kwargs` passes the keywords before the output.
        """
        return _hooks.add(self, _hooks.Hook("forward", hook, with_kwargs), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, grad_output) in backward. A result replaces `grad_output`."""
        return _hooks.add(self, _hooks.Hook("backward_pre", hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls hook(module, grad_input, grad_output) in backward. A result replaces `grad_input`.

        They are tuples, with an item for each positional argument and for each output.
        """
        return _hooks.add(self, _hooks.Hook("backward", hook), prepend)

    def _registry_of(self, name: str) -> str | None:
        return next((kind for kind in _REGISTRIES if name in vars(self).get(kind, ())), None)

    def _register(self, registry: str, name: str, member: object, kind: type) -> None:
        if registry not in vars(self):
            raise AttributeError(f"call super().__init__() before assigning {name!r}.")
        if not name or "." in name:
            raise _errors.ValueError(f"the name {name!r} must not be empty or hold a dot.")
        if member is not None and not isinstance(member, kind):
            raise TypeError(
                f"{name!r} takes a {kind.__name__} or None, not {type(member).__name__}."
            )
        if hasattr(type(self), name):
            raise _errors.ValueError(f"the name {name!r} is taken by an attribute of the class.")
        vars(self).pop(name, None)
        if (old := self._registry_of(name)) and old != registry:
            del vars(self)[old][name]
        if isinstance(member, Tensor):
            _core._forget_originals(member)  # Loading writes to it, even if it stood for a view.
        vars(self)[registry][name] = member

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter under a name."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that moves with the model but is not trained, saved if `persistent`."""
        self._register("_buffers", name, tensor, Tensor)
        (self._transient.discard if persistent else self._transient.add)(name)

    def _register_parameters(self, named: Iterable[tuple[str, Tensor | None]]) -> None:
        for name, tensor in named:
            self.register_parameter(name, None if tensor is None else _as_parameter(tensor))

    def add_module(self, name: str, module: "Module | None") -> None:
        """Adds a submodule under a name."""
        self._register("_modules", name, module, Module)

    def _parametrization_of(self, name: str) -> Any:
        """The ParametrizationList that computes this attribute, or None."""
        lists = vars(self).get("_modules", {}).get("parametrizations")
        return None if lists is None else lists._modules.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        registry = self._registry_of(name)
        if registry is None and (computed := self._parametrization_of(name)) is not None:
            computed.right_inverse(value)
        elif isinstance(value, Parameter) or registry == "_parameters":
            self.register_parameter(name, value)
        elif isinstance(value, Module) or registry == "_modules":
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)
        elif registry:
            self._register(registry, name, value, Tensor)
        else:
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        for registry in _REGISTRIES:
            if name in attributes.get(registry, ()):
                return attributes[registry][name]
        if (computed := self._parametrization_of(name)) is not None:
            return computed()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __delattr__(self, name: str) -> None:
        if registry := self._registry_of(name):
            del vars(self)[registry][name]
        else:
            object.__delattr__(self, name)

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child._walk(_dotted(prefix, name))

    def _tensors(self, registry: str, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, tensor in vars(module)[registry].items():
                if tensor is not None:
                    yield _dotted(path, name), tensor

    def _member_at(self, target: str, registry: str) -> Any:
        *path, name = target.split(".")
        members = vars(self.get_submodule(".".join(path)))[registry]
        if name not in members or (members[name] is None and registry != "_buffers"):
            raise _MissingMemberError(f"{type(self).__name__} has no {registry[1:-1]} {target!r}.")
        return members[name]

    def get_submodule(self, target: str) -> "Module":
        """The module with this dotted name. An empty one names this module."""
        module: Module = self._member_at(target, "_modules") if target else self
        return module

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        parameter: Parameter = self._member_at(target, "_parameters")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        buffer: Tensor = self._member_at(target, "_buffers")
        return buffer

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, each once, with dotted names."""
        return _once(self._walk(prefix))

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The direct submodules, with their names."""
        return _once((name, child) for name, child in self._modules.items() if child is not None)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, with dotted names. A tied one comes once."""
        return _once(self._tensors("_parameters", prefix, recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with dotted names."""
        return _once(self._tensors("_buffers", prefix, recurse))

    def modules(self) -> Iterator["Module"]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator["Module"]:
        """The direct submodules."""
        return (child for _, child in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters. A tied one comes once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Calls `fn` on every submodule, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets training mode, here and below."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """train(False)."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients, or sets them to zero."""
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Moves every tensor, and converts the floating ones, in place. See `Tensor.to`."""
        for tensor in [*self.parameters(), *self.buffers()]:
            moved = tensor.detach().to(*args, **kwargs)
            if tensor.is_floating_point() and not moved.is_floating_point():
                raise _errors.DTypeError(
                    f"to: a model's dtype must be floating, not {moved.dtype}."
                )
            gradient = tensor.grad
            tensor.data = moved if tensor.is_floating_point() else tensor.detach().to(moved.device)
            if gradient is not None and tensor.grad is None:
                tensor.grad = gradient.detach().to(moved)
        return self

    def cpu(self) -> Self:
        """to("cpu")."""
        return self.to("cpu")

    def cuda(self, device: int = 0) -> Self:
        """to("cuda:n")."""
        return self.to(f"cuda:{device}")

    def float(self) -> Self:
        """to(float32)."""
        return self.to(_types.dtype.float32)

    def half(self) -> Self:
        """to(float16).

        Note:
            This and `bfloat16` are all that a model needs to train in 16 bits, in any layout.

            - Products, reductions, normalisation, losses and the gradients of indexing sum in
              float32, and round at the end. A strided layer's bias is added after that rounding.
            - Elementwise functions and their gradients compute in float32 and round once, without a
              float32 copy of the tensor.
            - Within one backward pass a tensor's gradient is summed in float32, however often the
              tensor is used. Separate passes add to `grad` in its own dtype.
            - There is no loss scaling, so prefer bfloat16 where gradients fall below 6e-8.
        """
        return self.to(_types.dtype.float16)

    def bfloat16(self) -> Self:
        """to(bfloat16)."""
        return self.to(_types.dtype.bfloat16)

    def double(self) -> Self:
        """to(float64)."""
        return self.to(_types.dtype.float64)

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {
            _dotted(path, name): tensor
            for path, module in self._walk()
            for name, tensor in (module._parameters | module._buffers).items()
            if tensor is not None and name not in module._transient
        }

    def state_dict(self, *, prefix: str = "") -> dict[str, Tensor]:
        """Detached parameters and buffers, which share the model's memory."""
        return {prefix + name: tensor.detach() for name, tensor in self._saved_tensors().items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copies in values and patterns, ours or PyTorch's. Nothing changes unless all fit."""
        own = self._saved_tensors()
        keys = IncompatibleKeys(
            [name for name in own if name not in state_dict],
            [name for name in state_dict if name not in own],
        )
        if strict and any(keys):
            raise _errors.ShapeError(
                f"load_state_dict: {keys}. Pass strict=False to load the rest."
            )
        copies = copies_to_load(own, state_dict)
        with no_grad():
            for tensor, copy in copies:
                if takes_new_data(tensor, copy):
                    tensor.data = copy
                else:
                    tensor.copy_(copy)
        return keys

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *lines]))
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in parameters:
        old = parameter.grad
        parameter.grad = None if set_to_none or old is None else old.detach().zero_()
