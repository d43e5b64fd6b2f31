"""The DLPack protocol, which covers strided tensors."""

from typing import Any

import numpy as np

from sievegrad import _core, _exchange, cuda
from sievegrad._core import Tensor
from sievegrad._numpy import from_numpy, is_torch_tensor

_CPU, _CUDA = 1, 2
_LEGACY_STREAM, _NO_SYNCHRONISATION = 1, -1


def _stream_of(device: str) -> int:
    return cuda.current_stream(device) or _LEGACY_STREAM


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor on the memory of an object with `__dlpack__`, or of a capsule.

    Note:
        - Memory that is read-only, unaligned or negatively strided is copied.
        - Both directions work with and without DLPack's versions, for plain strided tensors. Our
          own `__dlpack__` marks a copy that stands for a view, such as `a.col_indices()`, as
          read-only.
    """
    if isinstance(ext_tensor, np.ndarray):
        return from_numpy(ext_tensor)  # Which also keeps a mask.
    if is_torch_tensor(ext_tensor):
        return _exchange.from_torch(ext_tensor)  # A capsule would not keep its memory alive.
    if not hasattr(ext_tensor, "__dlpack__"):
        return _core._import_dlpack(ext_tensor)
    kind, index = ext_tensor.__dlpack_device__()
    options = {"stream": _stream_of(f"cuda:{index}")} if kind == _CUDA else {}
    try:
        capsule = ext_tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # As the protocol prescribes for producers from before version 1.
        capsule = ext_tensor.__dlpack__(**options)
    return _core._import_dlpack(capsule)


def dlpack_device(self: Tensor) -> tuple[int, int]:
    return _CUDA if self.is_cuda else _CPU, self.device.index or 0


def dlpack(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if self.is_sparse or self.is_masked:
        raise BufferError(
            "DLPack has no sparse or masked tensors. Export the results of to_parts()."
        )
    if self.requires_grad:
        raise BufferError("the tensor requires grad. Call detach() first.")
    _core._refuse_tangent(self, "__dlpack__", "Call detach() first.")
    shown = self
    if dl_device is not None and tuple(dl_device) != dlpack_device(self):
        if copy is False or dl_device[0] not in (_CPU, _CUDA):
            raise BufferError(f"a tensor on {self.device} cannot be shown on device {dl_device}.")
        shown = self.to("cpu" if dl_device[0] == _CPU else f"cuda:{dl_device[1]}")
    elif copy:
        shown = self.clone()
    waits = shown.is_cuda and stream != _NO_SYNCHRONISATION
    if waits and (stream or _LEGACY_STREAM) != _stream_of(str(shown.device)):
        cuda.synchronize(shown.device)
    versioned = max_version is not None and max_version[0] >= 1
    return _core._export_dlpack(shown, versioned, shown is not self, _core._stands_for_view(shown))
