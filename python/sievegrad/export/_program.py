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
    """The type of one tensor in a program.

    Attributes:
        name: Its name in the listing.
        role: "input", "parameter", "buffer", "constant" or "result".
        type: The type as the listing prints it, such as
            `f32[n, n]:sparse_csr{index=i64, stored=s0}`. There `dense=` counts trailing dense
            dimensions, `{transposed}` marks the transpose of a 2:4 matrix, and `@cuda:0` a GPU.
        dtype: The dtype of its values.
        device: Its device.
        layout: Its layout.
        shape: Its sizes. A symbolic one is a string, such as "n + 1".
        is_masked: Whether it has a mask.
        batch_dim: The count of leading batch dimensions.
        dense_dim: The count of trailing dense dimensions.
        blocksize: The shape of a block, or None without blocks.
        index_dtype: The dtype of its indices. It is None for strided and 2:4 tensors.
    """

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
    """The types of a program's inputs and outputs.

    Attributes:
        input_specs: A `TensorSpec` for each tensor among the arguments, and then for each captured
            one.
        output_specs: A `TensorSpec` for each tensor among the results.
    """

    input_specs: list[TensorSpec]
    output_specs: list[TensorSpec]


def _specs(rows: list[tuple[Any, ...]]) -> list[TensorSpec]:
    return [TensorSpec(name, _ROLES[role], *rest) for name, role, *rest in rows]


def _split(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], list[tuple[str, Tensor]]]:
    parts = {name: _trees.split(value, name) for name, value in arguments.items()}
    outlines = {name: outline for name, (outline, _) in parts.items()}
    return outlines, [named for _, tensors in parts.values() for named in tensors]


class ExportedProgram:
    """A recorded function, as a list of typed operations. `str` lists them.

    `export` and `load` return one. You do not call the constructor yourself.

    Example:
        >>> program = sg.export.export(lambda x: x.sum(), (sg.ones(3),))
        >>> program.graph_signature.input_specs[0].type
        'f32[3]'
        >>> program.module()(sg.tensor([1.0, 2.0, 3.0])).item()
        6.0
    """

    def __init__(self, members: dict[str, Any], inputs: dict[str, Any], output: Any) -> None:
        self._members, self._inputs, self._output = members, inputs, output
        roles = {spec.name: spec.role for spec in self.graph_signature.input_specs}
        for name, x in members["captured"]:
            if roles[name] == "parameter":
                # The constructor would make a new leaf, which the program does not read.
                x.__class__ = Parameter

    @property
    def graph_signature(self) -> GraphSignature:
        """The types of the inputs and outputs, as a `GraphSignature`."""
        return GraphSignature(_specs(self._members["inputs"]), _specs(self._members["outputs"]))

    @property
    def captured(self) -> dict[str, Tensor]:
        """The parameters, buffers and constants, by name.

        These are the tensors that the program reads, so an optimizer that is given them trains it.
        """
        return dict(self._members["captured"])

    def module(self) -> Callable[..., Any]:
        """Gives a function that runs the operations again, and is differentiable to any order.

        That function raises `ExportError` for an argument whose type differs from the exported one
        in anything but its stored count and its dynamic sizes.

        Returns:
            A function with the arguments and results of the exported one.
        """
        return self._replay

    def to_dot(self) -> str:
        """Draws the program's graph, with dashed edges for sparse tensors.

        Returns:
            The graph in the language of Graphviz.
        """
        return str(self._members["dot"]())

    def to_mlir(self) -> str:
        """Writes the program in MLIR's `linalg`, on tensors with `#sparse_tensor.encoding`.

        Returns:
            A module with a function `@forward` that takes the `input_specs` in order, so weights
            are arguments. A masked tensor is passed as two: its `get_data()` and its `get_mask()`.

        Raises:
            ExportError: A step has no form in MLIR. The error names it.

        Note:
            Arithmetic is in float32 or float64. These can be written:

            - Layouts: strided tensors, and COO, CSR, CSC, BSR, BSC and 2:4 matrices without batch
              or dense dimensions. Blocks with a side of 1 are written as CSR or CSC.
            - Elementwise: `+ - * / **`, exponentials, logarithms, roots, rounding, trigonometric
              and hyperbolic functions, `erf`, `relu`, `leaky_relu`, `gelu`, `silu`, `sigmoid`,
              `softplus`, `clamp`, comparisons, logic, and strided `where` and `masked_fill`.
            - Reductions: `sum`, `mean`, `count`, `prod`, `amax` and `amin`.
            - Products: `matmul`, `bmm`, `linear`, `addmm`, `sparse.mm` and `sparse.sampled_addmm`.
            - Conversions: `to`, `to_dense`, `to_sparse`, `t`, `transpose` and `permute`.
            - Masks: `as_masked_tensor`, `get_data`, `get_mask`, `to_tensor`, and the masked forms
              of the operations above.

            These are refused:

            - A conversion to 2:4, and a transposed or masked 2:4 result.
            - A symbolic size that does not follow from the inputs' sizes and stored counts.
            - A sparse operand that is broadcast, and two different symbols that meet in a
              broadcast.
            - Masked `where`, and masked sampled or sparse x sparse products.

            The module lists `require` lines as comments, and does not check them. In a masked
            product an absent entry is a zero, so an infinity in the other factor gives NaN where
            the library gives none. MLIR 22's sparsifier fails on a matrix that is just one block,
            or one group of four, wide or high.
        """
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
    """Calls a function or a module once, and records the operations that it runs.

    Args:
        fn: The function or module. It starts with gradients enabled, and steps that it runs under
            `no_grad` are replayed without them.
        args: A tuple of example arguments. Arguments and results may be nested in tuples, lists and
            dicts. Numbers and strings among them become part of the program, and replay refuses
            others.
        dynamic_shapes: The sizes that may differ between replays. It has an entry for each
            argument, by name or position, that maps dimensions to names or `Dim`s. The key "stored"
            names a sparse argument's count of entries or blocks, which ties it to another size.

    Returns:
        An `ExportedProgram`.

    Raises:
        ExportError: The function does something that a program cannot hold. The error names the
            call and its line. Catching it inside the function does not help.

    Note:
        What a replay does:

        - It reads a parameter, or any tensor from outside, again. So training and rewiring show,
          but the tensor's type must stay. A tensor made from numbers or an array is the program's
          own copy.
        - It repeats writes in place, also to an argument or a buffer. `export` itself makes them
          once.
        - It draws random numbers again, and runs under the default dtype of the export.
        - It takes the traced branch on `training`, `requires_grad` or other state of Python's, and
          does not repeat effects outside tensors, such as appending to a list.
        - `to_parts` and `from_parts` are steps like any other, in every layout. The description's
          shape is symbolic where the tensor's is.

        What is refused:

        - Reading values or memory: `item()`, `if x:`, `numpy()`, `print(x)`, `equal`, `save` and
          `is_contiguous()`. Choose with `where` instead.
        - Catching an operation's error.
        - `backward`, `grad`, hooks, assigning `data`, and a user-defined `Function`.
        - Pruning, rewiring, initialisers such as `uniform_`, seeding, changing the default dtype,
          building an `Assembler`, a preconditioner that is a function, and running or exporting
          another program.
        - Writing to an array whose memory the function has borrowed with `from_numpy`.
        - A module that assigns a new tensor to one of its attributes.

        Only the calling thread is traced. The export fails if another thread uses an argument or a
        result, or makes or writes to any other tensor that the function reads. A number or an array
        that another thread hands over is state of Python's, so the program keeps its value.

    Example:
        >>> example = sg.eye(3).to_sparse_csr(), sg.ones(3)
        >>> shapes = {"a": ["n", "n"], "x": ["n"]}
        >>> program = sg.export.export(lambda a, x: a @ x, example, shapes)
        >>> program.module()(sg.ones(2, 2).to_sparse_csr(), sg.ones(2)).tolist()
        [2.0, 2.0]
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
