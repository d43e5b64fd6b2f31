"""Each error is a `sievegrad.Error`, and also the built-in that Python users expect."""

import builtins
from typing import Any


class Error(Exception):
    """The base class of sievegrad's errors.

    Each kind is also the built-in error that Python users expect: a `ValueError`, `TypeError`,
    `IndexError`, `OSError` or `RuntimeError`.
    """


class ValueError(Error, builtins.ValueError):
    """An argument lies outside the range that the operation accepts.

    That includes a number that its dtype cannot hold. `dtype` has the rules.
    """


class TypeError(Error, builtins.TypeError):
    """A call has an argument of the wrong type, an unknown keyword, or a wrong count of arguments.

    The message names the argument. For another library's array, it also says how to convert it.
    """


class ShapeError(ValueError, RuntimeError):
    """Shapes do not fit together."""


class IndexError(Error, builtins.IndexError):
    """An index or a dimension is out of range."""


class DTypeError(Error, RuntimeError):
    """The operation does not accept this dtype."""


class LayoutError(Error, RuntimeError):
    """The operation does not accept this layout, or would have to make the tensor dense."""


class DeviceError(Error, RuntimeError):
    """Tensors are on different devices, or a device is missing or has failed."""


class AutogradError(Error, RuntimeError):
    """A gradient cannot be computed, or a write would make one wrong."""


class GradcheckError(AutogradError, AssertionError):
    """A gradient check did not show that the gradient is right.

    Attributes:
        report: The `GradcheckReport` with the details.
    """

    report: Any = None


class LinAlgError(Error, RuntimeError):
    """A matrix is singular or does not suit the method, or an iteration did not converge."""


class ExportError(Error, RuntimeError):
    """A function does something that a program cannot hold, or arguments do not suit a program."""


class DistributedError(Error, RuntimeError):
    """The ranks disagree, or a transport is missing or has failed."""


class IoError(Error, OSError):
    """A file is missing, damaged or ambiguous, or cannot be written.

    The message names the file, the line if it has lines, and the cause.
    """


class FileNotFoundError(IoError, builtins.FileNotFoundError):
    """A file to be read does not exist."""


class OutOfMemoryError(Error, RuntimeError):
    """An allocation failed. The process stays usable."""
