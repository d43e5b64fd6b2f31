"""Initialisers. Each overwrites the stored entries in no-grad mode, and returns its tensor.

In a sparse weight, an entry's fan-in is the count stored in its row, and its fan-out the count
stored in its column.
"""

from sievegrad._core.init import *
from sievegrad._core.init import __all__ as __all__
