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
    """The program that `save`, or `save_program` in C++, wrote. It runs no code.

    `map_location` replaces every device in the program. A file that is damaged, or holds no valid
    program, raises IoError.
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
