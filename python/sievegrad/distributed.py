"""Data-parallel training in many processes, called ranks, which exchange only what is stored.

A collective is a call that every rank must make, in the same order.
"""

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
    """The base of transports between ranks.

    `mpi_world()` and `sievegrad.torch.ProcessGroupCommunicator` are ready to use. For another
    transport, set the two attributes and define the three collectives. Each takes a contiguous
    vector on any device, and gives its result on that device.

    Attributes:
        rank: This process's number, from 0.
        size: The count of ranks.

    Example:
        >>> class Alone(sg.distributed.Communicator):
        ...     rank, size = 0, 1
        ...     def start_sum(self, own): return lambda: own
        ...     def broadcast(self, data): return data
        ...     def gather(self, data, counts): return data
        >>> Alone().start_sum(sg.ones(2))().tolist()
        [1.0, 1.0]
    """

    rank: int
    size: int

    @abstractmethod
    def start_sum(self, own: Tensor) -> Callable[[], Tensor]:
        """Starts to sum a vector over the ranks. Several sums may be under way at once.

        Args:
            own: This rank's float32 or float64 vector, which the sum may overwrite.

        Returns:
            A function that waits for the sum and returns it, with the same bits on every rank.
        """

    @abstractmethod
    def broadcast(self, data: Tensor) -> Tensor:
        """Sends rank 0's bytes to every rank.

        Args:
            data: A uint8 vector of the same length on every rank. Except on rank 0, it may be
                overwritten.

        Returns:
            Rank 0's vector.
        """

    @abstractmethod
    def gather(self, data: Tensor, counts: Sequence[int]) -> Tensor:
        """Gives every rank the bytes of all ranks.

        Args:
            data: This rank's uint8 vector.
            counts: The length of each rank's vector.

        Returns:
            All the vectors, one after another in the order of the ranks.
        """


@Communicator.register
class _Mpi:
    def __init__(self) -> None:
        vars(self).update(_core._mpi_members())


@functools.cache
def mpi_world() -> Communicator:
    """Starts MPI, and returns the communicator of all the ranks that `mpirun` started.

    Returns:
        The same `Communicator` at every call. Without a launcher it holds this process alone.

    Raises:
        DistributedError: sievegrad was built without MPI, or the launcher belongs to another MPI.

    Note:
        - The first call divides the threads among ranks that share cores, unless OMP_NUM_THREADS is
          set.
        - MPI is given host memory only, so tensors on a GPU are copied there and back.
        - A rank that fails or is killed ends the job.

    Example:
        >>> is_launched = sg.distributed.launched_ranks() > 1  # So that one process needs no MPI.
        >>> sg.distributed.mpi_world().size if is_launched else 1
        1
    """
    return cast(Communicator, _Mpi())


def check_same(communicator: Communicator, what: str, value: object) -> None:
    """Checks that every rank has the same value. It is a collective.

    Args:
        communicator: The ranks to compare.
        what: The value's name, for the error message.
        value: Any object. The ranks compare its `repr`.

    Raises:
        DistributedError: On every rank, if the values differ.

    Example:
        >>> class Alone(sg.distributed.Communicator):
        ...     rank, size = 0, 1
        ...     def start_sum(self, own): return lambda: own
        ...     def broadcast(self, data): return data
        ...     def gather(self, data, counts): return data
        >>> print(sg.distributed.check_same(Alone(), "the settings", {"lr": 0.1}))
        None
    """
    _core._check_same(communicator, what, repr(value))


@dataclass(frozen=True)
class Traffic:
    """The bytes that this rank has handed to the communicator.

    Attributes:
        setup: To give every rank the same model at the start.
        steps: In all calls of `DataParallel.backward`. For P parameter tensors that store S float32
            values, each call sends 4 S + 80 + 40 P bytes.
        rewiring: To sum the gradients at unstored positions. An update of RigL sends 4 bytes for
            each position that it scores. SET and pruning send nothing.

    Note:
        - A float64 value takes 8 bytes, and half values are summed as float32.
        - A masked tensor stores its absent entries too, so they count in S.
        - An embedding table with a sparse gradient does not count in S. It adds 16 bytes, and
          8 + 4 x its width for each row that this rank touched.
    """

    setup: int
    steps: int
    rewiring: int


class DataParallel:
    """Keeps a model the same on every rank, by averaging the gradients of its stored values.

    Making it is a collective, which gives every rank the parameters and buffers of rank 0, with
    their patterns and masks. Make it once the model has all its parameters, and before any
    schedule. Then call the model as usual, and this object's `backward` in place of the loss's.

    Args:
        model: This rank's copy of the model.
        communicator: The ranks, such as `mpi_world()`.
        bucket_bytes: From the second step on, gradients are sent during the backward pass, whenever
            this many bytes of them are ready.

    Raises:
        DistributedError: The ranks' models differ in their names, shapes, layouts or dtypes.

    Note:
        - After the start, buffers are each rank's own. Load a checkpoint on every rank.
        - Dropout, and whatever else is drawn during the call of a module, differs between the
          ranks, even from one seed or one checkpoint. Other draws, such as data and new layers,
          follow each rank's seed alone.
        - Rewiring takes its random choices from rank 0's generator, whatever the other seeds are.
        - RigL sums the gradient over the ranks a tile at a time. So does a rule of your own that
          uses a `GradientRecorder`, which every rank must then run.
        - While this object lives, an optimizer step by a gradient that was not averaged raises
          DistributedError.

    Example:
        >>> class Alone(sg.distributed.Communicator):
        ...     rank, size = 0, 1
        ...     def start_sum(self, own): return lambda: own
        ...     def broadcast(self, data): return data
        ...     def gather(self, data, counts): return data
        >>> layer = sg.nn.SparseLinear(10, 10, sparsity=0.9, bias=False)
        >>> parallel = sg.distributed.DataParallel(layer, Alone())  # Or mpi_world().
        >>> parallel.backward(layer(sg.zeros(4, 10)).mean(), 4)
        0.0
        >>> layer.weight.grad.nnz
        10
    """

    def __init__(
        self, model: Module, communicator: Communicator, *, bucket_bytes: int = 262144
    ) -> None:
        state = list(model.named_parameters()), list(model.named_buffers())
        self._backward, self._traffic = _core._data_parallel(*state, communicator, bucket_bytes)
        Module._may_have_ranks = True

    def backward(self, loss: Tensor | None, weight: float = 1) -> float:
        """Runs the backward pass, and makes each gradient the mean over the ranks.

        It is a collective, which replaces `loss.backward()`.

        Args:
            loss: This rank's loss. It is not read if `weight` is 0, and may then be None.
            weight: How much this rank counts in the mean. If `loss` is a mean over examples, pass
                their count, so that a short or empty part of a batch causes no bias.

        Returns:
            The weighted mean of the ranks' losses.

        Raises:
            DistributedError: On every rank, if the ranks differ in their parameters' types,
                patterns or masks, or in a built-in optimizer's settings or count of steps. Values
                are not compared. Waiting for a rank that has ended raises it too.

        Note:
            - A parameter that a rank did not use counts as zero there. One that no rank used keeps
              no gradient.
            - To accumulate several batches, call this for each. To send only once, divide each
              summed loss by this rank's count of examples in the whole step, call `loss.backward()`
              for all but the last, and pass that count as the weight.
            - It makes one sum for each bucket and two small ones, of which the first must end
              before a bucket starts. For a small model, the network's latency thus matters more
              than its bandwidth.
        """
        return float(self._backward(loss, weight))

    @property
    def traffic(self) -> Traffic:
        """The bytes that this rank has sent so far, as a `Traffic`."""
        return Traffic(*self._traffic())


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.distributed), "DistributedError"]
