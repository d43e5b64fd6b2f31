"""Each error is a `sievegrad.Error`, and also the built-in that Python users expect."""

import builtins
from typing import Any


class Error(Exception):
    """The base of everything that sievegrad raises."""


class ValueError(Error, builtins.ValueError):
    """An argument outside the range that the operation accepts."""


class TypeError(Error, builtins.TypeError):
    """An argument of the wrong type, an unknown keyword, or too many or too few arguments."""


class ShapeError(ValueError, RuntimeError):
    """Shapes that do not fit together."""


class IndexError(Error, builtins.IndexError):
    """An index or a dimension out of range."""


class DTypeError(Error, RuntimeError):
    """A dtype that the operation does not accept."""


class LayoutError(Error, RuntimeError):
    """A layout that the operation does not accept, or accepts only by turning it dense."""


class DeviceError(Error, RuntimeError):
    """Mixed devices, or a device that is missing or has failed."""


class AutogradError(Error, RuntimeError):
    """A gradient that cannot be computed, or a write that would make one wrong."""


class GradcheckError(AutogradError, AssertionError):
    """Backward disagrees with finite differences. `report` has the details."""

    report: Any = None


class LinAlgError(Error, RuntimeError):
    """A singular matrix, one that does not suit the method, or no convergence."""


class ExportError(Error, RuntimeError):
    """Something that a program cannot hold, or inputs that do not suit one."""


class DistributedError(Error, RuntimeError):
    """Ranks that disagree, or a transport that is missing or has failed."""


class IoError(Error, OSError):
    """A file that is missing or damaged."""


class FileNotFoundError(IoError, builtins.FileNotFoundError):
    """A file to be read does not exist."""


class OutOfMemoryError(Error, RuntimeError):
    """An allocation that failed. The process stays usable."""
