"""Our tensors on the memory of strided PyTorch tensors."""

import threading
from typing import Any

import torch

from sievegrad import _core, _errors, cuda
from sievegrad._core import Tensor

_OWNER = "_sievegrad_owner"
_ORIGINAL = "_sievegrad_original"
_handing_over = threading.RLock()


def join_stream(device: str) -> None:
    """Both allocators reuse memory in stream order, which is safe only on one shared stream."""
    stream = torch.cuda.current_stream(device).cuda_stream
    if stream != cuda.current_stream(device):
        cuda.set_current_stream(stream, device)


def _readable(t: Any) -> Any:
    """`t` outside its graph, or a copy if its memory does not hold its elements as they are."""
    if type(t).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ or t.is_nested:
        raise _errors.LayoutError(
            f"from_torch: this {'nested tensor' if t.is_nested else type(t).__name__} has no "
            "strided memory of its own. Convert it to a plain torch.Tensor first."
        )
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None:
        raise _errors.ExportError(
            "from_torch: PyTorch is tracing, and would take what we compute for a constant. Use "
            "the modules and functions of sievegrad.torch."
        )
    if t.is_quantized:
        raise _errors.DTypeError("from_torch: the tensor is quantized. Call dequantize() first.")
    if t.is_cuda:
        join_stream(str(t.device))
    elif not t.is_cpu:
        raise _errors.DeviceError(f"from_torch: the tensor is on {t.device}, not on cpu or cuda.")
    address = t.data_ptr()
    if not address and t.numel() and not t._is_zerotensor():
        raise _errors.ValueError("from_torch: the tensor's storage has been freed.")
    t = t.detach()
    return t.clone() if t.is_neg() or not address or address % t.element_size() else t


def borrowed(t: Any) -> Tensor:
    """For brief use, since PyTorch may later free the memory."""
    return _core._import_dlpack(torch._C._to_dlpack(_readable(t)))


def _owner(storage: Any) -> Any:
    """A storage that owns the memory of `storage`, and that PyTorch will not move or resize.

    `share_memory_()` and `resize_()` free a storage's memory, whoever else refers to it. So the
    memory is handed to a private storage, at the same address, and the first only points to it.
    """
    with _handing_over:
        owner = getattr(storage, _OWNER, None)
        if owner is None or owner.data_ptr() != storage.data_ptr():
            owner = torch._C._construct_storage_from_data_pointer(
                storage.data_ptr(), storage.device, storage.nbytes()
            )
            storage._swap_data_ptr_(owner)
            setattr(storage, _OWNER, owner)
        return owner


def keeper(t: Any) -> Any:
    """A storage that keeps the memory of `t` where it is, or None if this PyTorch has no way to."""
    storage = t.untyped_storage()
    if t.is_cpu and storage.is_shared():
        # Other processes find this memory through its storage. Once NumPy has been shown a
        # storage, PyTorch refuses to resize it.
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
        return storage
    return _owner(storage) if hasattr(storage, "_swap_data_ptr_") else None


def _standing_for(t: Any, copy: Tensor) -> Tensor:
    """`copy`, which refuses writes for as long as someone could expect them in `t`."""
    if t.data_ptr():
        original = vars(t.untyped_storage()).setdefault(_ORIGINAL, _core._new_original())
        _core._mark_as_copy(copy, original)
    return copy


def shared(t: Any) -> Tensor:
    """A tensor that stays valid, whatever PyTorch does to `t`."""
    readable = _readable(t)
    is_copy = readable.data_ptr() != t.data_ptr()
    storage = keeper(t) if t.numel() and not is_copy else None
    if storage is None:
        return _standing_for(t, borrowed(readable).clone())
    return borrowed(readable.new_empty(0).set_(storage, t.storage_offset(), t.shape, t.stride()))
