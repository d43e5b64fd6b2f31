"""Generators, and the random functions whose arguments come in several forms."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor


@contextlib.contextmanager
def private_draws(seed: int) -> Iterator[None]:
    """This thread draws from `seed`, and the global generator stays where it is."""
    _core._begin_private_draws(seed)
    try:
        yield
    finally:
        _core._end_private_draws()


class Generator:
    """A source of random numbers apart from the global one. Pass it as `generator`.

    It serves every device, and with one seed gives the numbers that the global one would.
    """

    def __init__(self, device: _types.device | str = "cpu") -> None:
        self.device = _types.device(device)
        self._source = _core._new_generator()

    def manual_seed(self, seed: int) -> Self:
        """Restarts its numbers."""
        if not -(2**63) <= seed < 2**64:
            raise _errors.ValueError(f"manual_seed: the seed {seed} does not fit 64 bits.")
        return self.set_state((seed.__index__() % 2**64, 0))

    def seed(self) -> int:
        """Restarts its numbers from a seed that the system picks, and returns that."""
        return self.manual_seed(int.from_bytes(os.urandom(7))).initial_seed()

    def initial_seed(self) -> int:
        """The latest seed."""
        return self.get_state()[0]

    def get_state(self) -> tuple[int, int]:
        """The seed, and the count of tensors drawn since."""
        return _core._generator_state(self)

    def set_state(self, new_state: tuple[int, int]) -> Self:
        """Restores what `get_state` gave."""
        _core._set_generator_state(self, new_state)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.device,), self.get_state()

    def __setstate__(self, state: tuple[int, int]) -> None:
        self.set_state(state)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: _types.dtype | None = None,
    device: _types.device | str | None = None,
) -> Tensor:
    """Uniform integers on [low, high): `randint(high, size)` or `randint(low, high, size)`."""
    if size is None and isinstance(high, Sequence):
        size, high = high, None
    if high is None:
        low, high = 0, low
    if size is None or isinstance(high, Sequence):
        raise _errors.TypeError("randint: takes (high, size) or (low, high, size).")
    return _core._randint(low, high, size, dtype=dtype, device=device, generator=generator)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: _types.dtype | None = None,
    device: _types.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform integers on [low, high), on the pattern of input. One bound is the upper one."""
    if high is None:
        low, high = 0, low
    return _core._randint_like(
        input,
        low,
        high,
        dtype=dtype,
        device=device,
        requires_grad=requires_grad,
        generator=generator,
    )


def uniform_(
    self: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Draws the stored entries from [a, b)."""
    return self.copy_(_core.uniform_(_core.empty_like(self), a, b, generator))


def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Draws the stored entries from N(mean, std^2)."""
    return self.copy_(_core.normal_(_core.empty_like(self), mean, std, generator))
