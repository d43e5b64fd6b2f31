"""Brief use of PyTorch's tensors and seed, outside the operators."""

import contextlib

import torch

import sievegrad as sg
from sievegrad import _exchange
from sievegrad._random import private_draws
from sievegrad._torch_memory import borrowed


def share(x: torch.Tensor) -> sg.Tensor:
    """For brief use: unlike `from_torch`, it does not keep PyTorch from freeing the memory."""
    is_strided = isinstance(x, torch.Tensor) and x.layout == torch.strided
    return borrowed(x) if is_strided else _exchange.borrow_torch(x)


def pattern_of(x: sg.Tensor) -> sg.Tensor:
    """The pattern, without holding on to the values."""
    return x.with_values(sg.zeros(1, device=x.device).expand(x.nnz))


def seeded_by_pytorch() -> contextlib.AbstractContextManager[None]:
    """Draws follow PyTorch's seed, and leave our own random numbers as they were."""
    return private_draws(int(torch.randint(2**62, (), device="cpu")))
