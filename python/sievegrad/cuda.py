"""The CUDA device."""

from sievegrad import _core, _types

__all__ = [
    "allow_tf32",
    "current_stream",
    "device_count",
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "memory_allocated",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_allow_tf32",
    "set_current_stream",
    "synchronize",
]


def is_available() -> bool:
    """Whether the CUDA module, a driver and a GPU are all there."""
    return device_count() > 0


def device_count() -> int:
    """The count of GPUs, or 0."""
    return _core._cuda_device_count()


def synchronize(device: _types.device | str = "cuda") -> None:
    """Waits for the work queued on a GPU."""
    _core._cuda_synchronize(device)


def current_stream(device: _types.device | str = "cuda") -> int:
    """The handle of the stream that all threads queue a GPU's work on; at first 0, the default."""
    return _core._cuda_stream(device)


def set_current_stream(stream: int, device: _types.device | str = "cuda") -> None:
    """Moves a GPU's work to the stream with this handle, which first waits for the old one."""
    _core._cuda_set_stream(stream, device)


def allow_tf32() -> bool:
    """Whether float32 products with blocks or a 1:2 matrix may round to TF32; at first False."""
    return _core._cuda_allow_tf32()


def set_allow_tf32(allow: bool) -> None:
    """Lets those products run on tensor cores, or keeps them exact, on every GPU and thread."""
    _core._cuda_set_allow_tf32(allow)


def memory_stats(device: _types.device | str = "cuda") -> dict[str, int]:
    """A GPU's bytes that are "allocated" now, their "peak", and those that are "cached"."""
    return _core._cuda_memory_stats(device)


def memory_allocated(device: _types.device | str = "cuda") -> int:
    """Bytes in use on a GPU."""
    return _core._cuda_memory_stats(device)["allocated"]


def max_memory_allocated(device: _types.device | str = "cuda") -> int:
    """The most bytes in use on a GPU since the start or the last reset."""
    return _core._cuda_memory_stats(device)["peak"]


def reset_peak_memory_stats(device: _types.device | str = "cuda") -> None:
    """Starts a new peak."""
    _core._cuda_reset_peak(device)


def empty_cache(device: _types.device | str = "cuda") -> None:
    """Hands a GPU's cached memory back to the driver."""
    _core._cuda_empty_cache(device)
