"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad import _random, _types
def allow_tf32() -> bool:
    """Tells whether float32 products on a GPU may round their operands to TF32.

    Returns:
        What `set_allow_tf32` last set. At first it is False.

    Example:
        >>> sg.cuda.allow_tf32()
        False
    """
def current_stream(device: _types.device | str = 'cuda') -> int:
    """Returns the stream on which all threads queue a GPU's work.

    Args:
        device: The GPU.

    Returns:
        The `cudaStream_t`, as an integer. At first it is 0, CUDA's legacy default stream.

    Raises:
        DeviceError: That GPU is not available.

    Example:
        >>> gpus = [f"cuda:{i}" for i in range(sg.cuda.device_count())]
        >>> all(isinstance(sg.cuda.current_stream(gpu), int) for gpu in gpus)
        True
    """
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
    """Reports how much of a GPU's memory sievegrad holds.

    Memory comes from a stream-ordered pool, which keeps what is freed.

    Args:
        device: The GPU.

    Returns:
        A dict of byte counts with the keys of `sievegrad.memory_stats`: "allocated", "peak"
        and "cached".

    Raises:
        DeviceError: That GPU is not available.

    Example:
        >>> stats = sg.cuda.memory_stats() if sg.cuda.is_available() else sg.memory_stats()
        >>> sorted(stats)
        ['allocated', 'cached', 'peak']
    """
def reset_peak_memory_stats(device: _types.device | str = 'cuda') -> None:
    """Starts a new peak."""
def set_allow_tf32(allow: bool) -> None:
    """Lets float32 products run on tensor cores, or keeps them exact.

    The setting applies to every GPU and thread, and can be made without a GPU.

    Args:
        allow: Whether operands may be rounded to TF32, which has 10 bits after the point.

    Note:
        - It affects dense products, block products, and sparse products that are expanded to
          dense ones. The CSR kernels, attention's own kernels and the CPU stay exact.
        - A 2:4 matrix uses TF32 only if it stores one entry of every aligned pair.

    Example:
        >>> sg.cuda.set_allow_tf32(True)
        >>> sg.cuda.allow_tf32()
        True
        >>> sg.cuda.set_allow_tf32(False)
    """
def set_current_stream(stream: int, device: _types.device | str = 'cuda') -> None:
    """Moves a GPU's later work to another stream, for all threads.

    The new stream first waits for the work on the old one. So every tensor stays usable, and
    sievegrad's kernels never overlap each other.

    Args:
        stream: A `cudaStream_t` of that GPU, as an integer. It must live until another is set.
        device: The GPU.

    Raises:
        DeviceError: That GPU is not available.

    Note:
        - Entering or leaving a stream that is being captured does not wait. Synchronise before
          a capture, as `torch.cuda.graph` does.
        - Memory that is shared with another library must be used on the current stream, or be
          kept alive until both sides have synchronised. For that reason `from_torch`,
          `to_torch` and `sievegrad.torch` adopt PyTorch's stream.

    Example:
        >>> gpus = [f"cuda:{i}" for i in range(sg.cuda.device_count())]
        >>> for gpu in gpus:
        ...     sg.cuda.set_current_stream(0, gpu)  # Back to the default stream.
        >>> all(sg.cuda.current_stream(gpu) == 0 for gpu in gpus)
        True
    """
def synchronize(device: _types.device | str = 'cuda') -> None:
    """Waits for the work queued on a GPU.

    Note:
        A bad index, class number or probability raises its error at the next wait, under the
        name of the operation that received it. Reading a value, or handing out a tensor's
        memory, waits too.

        - If another thread waits first, both threads get the error. One that is still open at
          exit is printed as a warning.
        - Until then, 0 stands in for a bad index, and a bad label is ignored.
        - The built-in optimizers on that GPU skip their steps, and running statistics stand
          still. A skipped step still counts for Adam's bias correction and SGD's first
          momentum.
        - Any other write that autograd does not record, such as `p -= lr * p.grad`, first
          waits for the checks.
        - `step` refuses gradients that were summed while the error was open, so clear them.
    """

__all__ = ['allow_tf32', 'current_stream', 'device_count', 'empty_cache', 'is_available', 'max_memory_allocated', 'memory_allocated', 'memory_stats', 'reset_peak_memory_stats', 'set_allow_tf32', 'set_current_stream', 'synchronize']
