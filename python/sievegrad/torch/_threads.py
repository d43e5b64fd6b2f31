"""Running our CPU kernels on PyTorch's OpenMP threads, which would otherwise spin beside ours."""

import ctypes
import os

import torch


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


def host_team() -> int:
    """What the kernels should run on: that entry, or 0 for our own threads."""
    return _team if torch.get_num_threads() > 1 else 0
