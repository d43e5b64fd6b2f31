"""Modules, parameters and layers."""

from typing import TYPE_CHECKING

from sievegrad.nn import attention as attention
from sievegrad.nn import functional as functional
from sievegrad.nn import init as init
from sievegrad.nn import utils as utils
from sievegrad.nn._activations import *
from sievegrad.nn._containers import *
from sievegrad.nn._images import *
from sievegrad.nn._layers import *
from sievegrad.nn._losses import *
from sievegrad.nn._module import Buffer as Buffer
from sievegrad.nn._module import Module as Module
from sievegrad.nn._module import Parameter as Parameter
from sievegrad.nn._recurrent import *
from sievegrad.nn._transformer import *

# Every module class in those files is public. Type checkers find them through the stars, and would
# be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = ["attention", "functional", "init", "utils"]
    for _name, _member in sorted(globals().items()):
        if isinstance(_member, type) and issubclass(_member, (Module, Parameter, Buffer)):
            _member.__module__ = __name__  # Pickles name the class by it.
            __all__.append(_name)
        elif not _name.startswith("_") and _name not in __all__:
            del globals()[_name]  # A star also brings in what its file imports.
