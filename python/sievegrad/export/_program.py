"""`export`, and the program that it gives."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad.export import _trees
from sievegrad.export._dynamic import dynamic_dims
from sievegrad.nn import Module, Parameter

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ROLES = ("input", "parameter", "buffer", "constant", "result")


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's name, role and printed `type`, and that type's parts. Symbolic sizes are text."""

    name: str
    role: str
    type: str
    dtype: _types.dtype
    device: _types.device
    layout: _types.layout
    shape: tuple[int | str, ...]
    is_masked: bool
    batch_dim: int
    dense_dim: int
    blocksize: tuple[int, ...] | None
    index_dtype: _types.dtype | None


@dataclass(frozen=True)
class GraphSignature:
    """`input_specs`, of the arguments and then of what is captured, and `output_specs`."""

    input_specs: list[TensorSpec]
    output_specs: list[TensorSpec]


def _specs(rows: list[tuple[Any, ...]]) -> list[TensorSpec]:
    return [TensorSpec(name, _ROLES[role], *rest) for name, role, *rest in rows]


def _split(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], list[tuple[str, Tensor]]]:
    parts = {name: _trees.split(value, name) for name, value in arguments.items()}
    outlines = {name: outline for name, (outline, _) in parts.items()}
    return outlines, [named for _, tensors in parts.values() for named in tensors]


class ExportedProgram:
    """What `export` gives. `str` lists its typed operations."""

    def __init__(self, members: dict[str, Any], inputs: dict[str, Any], output: Any) -> None:
        self._members, self._inputs, self._output = members, inputs, output
        roles = {spec.name: spec.role for spec in self.graph_signature.input_specs}
        for name, x in members["captured"]:
            if roles[name] == "parameter":
                # The constructor would make a new leaf, which the program does not read.
                x.__class__ = Parameter

    @property
    def graph_signature(self) -> GraphSignature:
        """The types of the inputs and outputs."""
        return GraphSignature(_specs(self._members["inputs"]), _specs(self._members["outputs"]))

    @property
    def captured(self) -> dict[str, Tensor]:
        """The parameters, buffers and constants: the tensors themselves, so training them shows."""
        return dict(self._members["captured"])

    def module(self) -> Callable[..., Any]:
        """A function that runs the operations again, on arguments of the exported types."""
        return self._replay

    def to_dot(self) -> str:
        """The graph, for Graphviz."""
        return str(self._members["dot"]())

    def to_mlir(self) -> str:
        """A function `@forward` of the `input_specs`, in MLIR's linalg and sparse_tensor."""
        return str(self._members["mlir"]())

    def __str__(self) -> str:
        return str(self._members["text"]())

    def _replay(self, /, *args: Any, **kwargs: Any) -> Any:
        names = list(self._inputs)
        if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
            raise _errors.ExportError(
                f"program: takes ({', '.join(names)}), but received {len(args)} arguments and the "
                f"keywords {list(kwargs)}."
            )
        given = dict(zip(names, args, strict=False)) | kwargs
        outlines, tensors = _split({name: given[name] for name in names})
        for name, outline in outlines.items():
            # As text, which tells 1 from 1.0, and two orders of a dict apart.
            if repr(outline) != repr(self._inputs[name]):
                raise _errors.ExportError(
                    f"program: {name} is {outline!r}, but was exported as {self._inputs[name]!r}."
                )
        return _trees.filled(self._output, self._members["run"]([x for _, x in tensors]))


def _users_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return "" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Compiled functions have no signature.
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return names[:count] + [f"arg{i}" for i in range(len(names), count)]


def _state_of(owner: object) -> tuple[list[tuple[str, Tensor]], list[tuple[str, Tensor]]]:
    if not isinstance(owner, Module):
        return [], []
    return list(owner.named_parameters()), list(owner.named_buffers())


def _attributes_of(owner: object) -> dict[str, Tensor]:
    """Every tensor that a module's tree holds by name."""
    parameters, buffers = _state_of(owner)
    found = dict(parameters + buffers)
    for path, module in owner.named_modules() if isinstance(owner, Module) else ():
        own = vars(module).items()
        found |= {f"{path}.{key}".lstrip("."): x for key, x in own if isinstance(x, Tensor)}
    return found


def export(
    fn: Callable[..., Any], args: Sequence[Any], dynamic_shapes: Any = None
) -> ExportedProgram:
    """Calls a function or module once on `args`, and records the operations that it runs.

    `dynamic_shapes` has an entry for each argument, by name or position, that maps dimensions to
    names or `Dim`s. The key "stored" names a sparse argument's count of entries, or blocks.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"export: args is a {type(args).__name__}. Pass a tuple, such as (x,).")
    owner = getattr(fn, "__self__", fn)
    names = _argument_names(fn.forward if isinstance(fn, Module) else fn, len(args))
    arguments = dict(zip(names, args, strict=True))
    outlines, tensors = _split(arguments)
    paths = [path for path, _ in tensors]
    output = None

    def flat(inputs: list[Tensor]) -> list[Tensor]:
        nonlocal output
        before = _attributes_of(owner)
        result = fn(*_trees.filled(outlines, inputs).values())
        after = _attributes_of(owner)
        for name, x in before.items():
            if after.get(name) is not x:
                raise _errors.ExportError(
                    f"export: the module assigns a new tensor to {name}, which a program cannot "
                    "repeat. Write to it with copy_(), or return it."
                )
        output, results = _trees.split(result, "the result")
        return [x for _, x in results]

    dynamic = list(dynamic_dims(dynamic_shapes, arguments, paths))
    given = [x for _, x in tensors]
    members = _core._export(flat, given, paths, dynamic, *_state_of(owner), _users_line)
    return ExportedProgram(members, outlines, output)
