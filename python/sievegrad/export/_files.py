"""Programs in files."""

import json
import os

from sievegrad import _core, _errors, _types
from sievegrad._saving import _path
from sievegrad.export import _trees
from sievegrad.export._program import ExportedProgram, _specs


def save(program: ExportedProgram, path: str | os.PathLike[str]) -> None:
    """Writes a program and the present values of its `captured` tensors, for Python or C++.

    The file is safetensors. After an error or a crash, the previous file is whole.

    Args:
        program: What `export` or `load` returned.
        path: The file's path.

    Note:
        - Captured tensors keep their layouts, their masks and `requires_grad`. Those that shared
          memory still do after loading.
        - The gradient of a captured view, such as `weight.t()`, still goes to `weight` if that is
          captured too.
        - Any other captured result of an operation, such as the transpose of a COO weight, is
          refused where another captured tensor requires grad. Otherwise it becomes a leaf.

    Example:
        >>> program = sg.export.export(lambda x: 2 * x, (sg.ones(2),))
        >>> sg.export.save(program, "double.program")
        >>> str(sg.export.load("double.program")) == str(program)
        True
    """
    if not isinstance(program, ExportedProgram):
        raise _errors.ValueError(
            f"save: takes what export() gives, not a {type(program).__name__}. Export it first."
        )
    structure = {
        "arguments": {name: _trees.encoded(outline) for name, outline in program._inputs.items()},
        "result": _trees.encoded(program._output),
    }
    program._members["save"](_path("save", path), json.dumps(structure))


def load(
    path: str | os.PathLike[str], map_location: _types.device | str | None = None
) -> ExportedProgram:
    """Reads a program that `save`, or `save_program` in C++, wrote.

    It needs none of the model's code, and runs no code from the file. Like any model, the program
    may ask for much time and memory, and may write to its arguments.

    Args:
        path: The file's path.
        map_location: A device that replaces every device in the program. By default each tensor
            returns to its own.

    Returns:
        The `ExportedProgram`.

    Raises:
        IoError: The file is missing or damaged, or holds no valid program.

    Note:
        - Arguments and results nest as before. A named tuple has its name and fields, but is not of
          your class. A subclass of a number or a string, such as NumPy's `float64`, becomes the
          plain type.
        - A program that C++ exported takes tensors, and returns a tensor or a tuple of them.
        - A loaded program checks the indices of the sparse tensors that it builds, whatever
          `check_sparse_tensor_invariants` says, and its `empty` gives zeros.
        - Its errors name source files without their folders.

    Example:
        >>> sg.export.save(sg.export.export(lambda x: 2 * x, (sg.ones(2),)), "double.program")
        >>> sg.export.load("double.program").module()(sg.tensor([1.0, 5.0])).tolist()
        [2.0, 10.0]
    """
    members = _core._load_program(_path("load", path), map_location)
    names = [spec.name for spec in _specs(members["inputs"]) if spec.role == "input"]
    counts = len(names), len(members["outputs"])
    if not members["structure"]:
        return ExportedProgram(members, *_trees.flat_outline(names, counts[1]))
    try:
        structure = json.loads(members["structure"])
        inputs = {name: _trees.decoded(node) for name, node in structure["arguments"].items()}
        output = _trees.decoded(structure["result"])
        if (_trees.slot_count(inputs), _trees.slot_count(output)) != counts:
            raise ValueError("it has the wrong count of tensors")
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
        _errors.Error,
    ) as error:
        raise _errors.IoError(
            f"load: the call structure of {path} is not valid: {error!r:.200}."
        ) from None
    return ExportedProgram(members, inputs, output)
