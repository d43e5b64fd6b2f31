"""Running our CPU kernels on PyTorch's OpenMP threads, which would otherwise spin beside ours."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sievegrad import _core


def _find_team() -> int:
    """The address of the entry to PyTorch's own OpenMP runtime, or 0 if it was built without."""
    if "ATen parallel backend: OpenMP" not in torch.__config__.parallel_info():
        return 0
    # A search from this library covers just those that it depends on.
    entry = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return 0 if entry is None else ctypes.cast(entry, ctypes.c_void_p).value or 0


def _forget_team() -> None:
    """After a fork, a team would wait for threads that the child does not have."""
    global _team
    _team = 0


_team = _find_team()
os.register_at_fork(after_in_child=_forget_team)


@contextmanager
def on_torch_threads() -> Iterator[None]:
    _core._use_host_team(_team if torch.get_num_threads() > 1 else 0)
    try:
        yield
    finally:
        _core._use_host_team(0)
