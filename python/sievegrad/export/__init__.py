"""A function as a list of typed operations, which replays on other values and patterns."""

from sievegrad._errors import ExportError
from sievegrad._sizes import SymInt
from sievegrad.export._dynamic import Dim
from sievegrad.export._files import load, save
from sievegrad.export._program import ExportedProgram, GraphSignature, TensorSpec, export

__all__ = [
    "Dim",
    "ExportError",
    "ExportedProgram",
    "GraphSignature",
    "SymInt",
    "TensorSpec",
    "export",
    "load",
    "save",
]
