"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad import _random, _types
def allow_tf32() -> bool:
    """Whether float32 products on a GPU may round to TF32; at first False."""
def current_stream(device: _types.device | str = 'cuda') -> int:
    """The handle of the stream that all threads queue a GPU's work on; at first 0, the default."""
def device_count() -> int:
    """The count of GPUs, or 0."""
def empty_cache(device: _types.device | str = 'cuda') -> None:
    """Hands a GPU's cached memory back to the driver."""
def is_available() -> bool:
    """Whether the CUDA module, a driver and a GPU are all there."""
def max_memory_allocated(device: _types.device | str = 'cuda') -> int:
    """The most bytes in use on a GPU since the start or the last reset."""
def memory_allocated(device: _types.device | str = 'cuda') -> int:
    """Bytes in use on a GPU."""
def memory_stats(device: _types.device | str = 'cuda') -> dict[str, int]:
    """A GPU's bytes that are 'allocated' now, their 'peak', and those that are 'cached'."""
def reset_peak_memory_stats(device: _types.device | str = 'cuda') -> None:
    """Starts a new peak."""
def set_allow_tf32(allow: bool) -> None:
    """Lets those products run on tensor cores, or keeps them exact, on every GPU and thread."""
def set_current_stream(stream: int, device: _types.device | str = 'cuda') -> None:
    """Moves a GPU's work to the stream with this handle, which first waits for the old one."""
def synchronize(device: _types.device | str = 'cuda') -> None:
    """Waits for the work queued on a GPU."""

__all__ = ['allow_tf32', 'current_stream', 'device_count', 'empty_cache', 'is_available', 'max_memory_allocated', 'memory_allocated', 'memory_stats', 'reset_peak_memory_stats', 'set_allow_tf32', 'set_current_stream', 'synchronize']
