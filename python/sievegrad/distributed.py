"""Training one model in many processes, its ranks, which exchange only what is stored."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from sievegrad import _calls, _core
from sievegrad._core import Tensor
from sievegrad._core.distributed import *
from sievegrad._errors import DistributedError as DistributedError
from sievegrad.nn import Module


class Communicator(ABC):
    """This process's `rank` among `size`, and three collectives that all call in the same order.

    They take contiguous vectors on any device, and give their results on that device.
    """

    rank: int
    size: int

    @abstractmethod
    def start_sum(self, own: Tensor) -> Callable[[], Tensor]:
        """Starts to sum the ranks' float32 or float64 vectors, and may overwrite `own`. Calling the
        result waits, and gives the same bits on every rank."""

    @abstractmethod
    def broadcast(self, data: Tensor) -> Tensor:
        """Rank 0's uint8 vector. The other ranks pass one as long, which it may overwrite."""

    @abstractmethod
    def gather(self, data: Tensor, counts: Sequence[int]) -> Tensor:
        """Every rank's uint8 vector, one after another. `counts` has each one's length."""


@Communicator.register
class _Mpi:
    def __init__(self) -> None:
        vars(self).update(_core._mpi_members())


@functools.cache
def mpi_world() -> Communicator:
    """All the ranks that `mpirun` started, or this process alone.

    The first call divides the threads among ranks that share cores, unless OMP_NUM_THREADS is set.
    Under the launcher of another MPI, it raises DistributedError.
    """
    return cast(Communicator, _Mpi())


def check_same(communicator: Communicator, what: str, value: object) -> None:
    """A collective: raises on every rank unless `value` has the same `repr` on all."""
    _core._check_same(communicator, what, repr(value))


@dataclass(frozen=True)
class Traffic:
    """Bytes that this rank has handed to the communicator: `setup`, `steps` and `rewiring`."""

    setup: int
    steps: int
    rewiring: int


class DataParallel:
    """Keeps a model the same on every rank, starting from rank 0's values, patterns and masks.

    Gradients are sent, while backward goes on, whenever `bucket_bytes` of them are ready. While it
    lives, dropout and whatever else a module's `forward` draws differ between the ranks.
    """

    def __init__(
        self, model: Module, communicator: Communicator, *, bucket_bytes: int = 262144
    ) -> None:
        state = list(model.named_parameters()), list(model.named_buffers())
        self._backward, self._traffic = _core._data_parallel(*state, communicator, bucket_bytes)
        Module._may_have_ranks = True

    def backward(self, loss: Tensor | None, weight: float = 1) -> float:
        """In place of `loss.backward()`: makes each gradient the mean over ranks, and returns the
        losses' mean.

        `weight` is this rank's count of examples, if `loss` is their mean. With 0, it is not read.
        """
        return float(self._backward(loss, weight))

    @property
    def traffic(self) -> Traffic:
        """The bytes sent so far."""
        return Traffic(*self._traffic())


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.distributed), "DistributedError"]
