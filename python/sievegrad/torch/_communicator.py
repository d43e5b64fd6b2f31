"""A `torch.distributed` process group as a communicator."""

from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist

import sievegrad as sg
from sievegrad.distributed import Communicator, DistributedError
from sievegrad.torch._sharing import share


class ProcessGroupCommunicator(Communicator):
    """Lets `sievegrad.distributed.DataParallel` run over a `torch.distributed` process group.

    Args:
        group: A Gloo or NCCL process group. None stands for the default one.

    Raises:
        DistributedError: `torch.distributed.init_process_group` has not been called.

    Example:
        >>> import torch.distributed as dist
        >>> from sievegrad.torch import ProcessGroupCommunicator
        >>> dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        >>> ranks = ProcessGroupCommunicator()
        >>> ranks.rank, ranks.size
        (0, 1)
        >>> dist.destroy_process_group()
    """

    def __init__(self, group: dist.ProcessGroup | None = None) -> None:
        if not dist.is_initialized():
            raise DistributedError("call torch.distributed.init_process_group() first.")
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self._needs_gpu = dist.get_backend(group) == dist.Backend.NCCL

    def _sendable(self, x: sg.Tensor) -> torch.Tensor:
        shared: torch.Tensor = x.to_torch()
        return shared.cuda() if self._needs_gpu else shared.cpu()

    def start_sum(self, own: sg.Tensor) -> Callable[[], sg.Tensor]:
        """Starts to sum a vector over the ranks.

        Args:
            own: This rank's float32 or float64 vector, which may be overwritten.

        Returns:
            A function that waits for the sum, and returns it.
        """
        total = self._sendable(own)
        work = dist.all_reduce(total, group=self._group, async_op=True)

        def wait() -> sg.Tensor:
            work.wait()
            return share(total).to(own.device)

        return wait

    def broadcast(self, data: sg.Tensor) -> sg.Tensor:
        """Sends rank 0's vector to every rank.

        Args:
            data: A uint8 vector of the same length on every rank. It may be overwritten.

        Returns:
            Rank 0's vector.
        """
        shared = self._sendable(data)
        first = 0 if self._group is None else dist.get_global_rank(self._group, 0)
        dist.broadcast(shared, first, group=self._group)
        return share(shared).to(data.device)

    def gather(self, data: sg.Tensor, counts: Sequence[int]) -> sg.Tensor:
        # Gloo gathers equal lengths alone.
        """Collects every rank's vector on every rank.

        Args:
            data: This rank's uint8 vector.
            counts: The length of each rank's vector.

        Returns:
            The vectors, one after another.
        """
        padded = torch.nn.functional.pad(self._sendable(data), (0, max(counts) - len(data)))
        parts = [torch.empty_like(padded) for _ in counts]
        dist.all_gather(parts, padded, group=self._group)
        joined = torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])
        return share(joined).to(data.device)
