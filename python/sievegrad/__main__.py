"""The `sievegrad` command."""

import contextlib
import os
import runpy
import signal
import sys
from typing import Any

from sievegrad import _core, _errors
from sievegrad.autograd._check import on_tensors


def _load_case(path: bytes, name: bytes) -> Any:
    """The file's function of that name, as one that gives a function of tensors, and those.

    If there is none, the reason, in bytes.
    """
    file, case = os.fsdecode(path), os.fsdecode(name)
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))  # As `python FILE` would.
    try:
        make = runpy.run_path(file).get(case)
    except Exception as error:
        return os.fsencode(f"cannot run {file}: {type(error).__name__}: {error}")
    if not callable(make):
        return os.fsencode(f"{file} has no function '{case}'.")

    def build() -> Any:
        made = make()
        if not isinstance(made, tuple | list) or len(made) != 2 or not callable(made[0]):
            raise _errors.ValueError(f"{case}() must return (function, inputs).")
        return on_tensors(*made)

    return build


def main() -> int:
    """Runs the C++ command on this process's arguments, and returns its exit status."""
    # Python's own handler would only note Ctrl-C until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The command alone writes to standard output, whatever a case prints.
    with contextlib.redirect_stdout(sys.stderr):
        return _core._run_command([os.fsencode(argument) for argument in sys.argv[1:]], _load_case)


if __name__ == "__main__":
    sys.exit(main())
