"""Brief use of PyTorch's tensors and seed, outside the operators."""

import contextlib
from collections.abc import Iterator

import torch

import sievegrad as sg
from sievegrad import _exchange
from sievegrad._torch_memory import borrowed


def share(x: torch.Tensor) -> sg.Tensor:
    """For brief use: unlike `from_torch`, it does not keep PyTorch from freeing the memory."""
    is_strided = isinstance(x, torch.Tensor) and x.layout == torch.strided
    return borrowed(x) if is_strided else _exchange.borrow_torch(x)


def pattern_of(x: sg.Tensor) -> sg.Tensor:
    """The pattern, without holding on to the values."""
    return x.with_values(sg.zeros(1, device=x.device).expand(x.nnz))


@contextlib.contextmanager
def seeded_by_pytorch() -> Iterator[None]:
    """Draws follow PyTorch's seed, and leave our own random numbers as they were."""
    outer = sg.get_rng_state()
    sg.manual_seed(int(torch.randint(2**62, (), device="cpu")))
    try:
        yield
    finally:
        sg.set_rng_state(outer)
