"""Run as a program, this file is one rank over Gloo."""

import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from rank_cases import check_all

from sievegrad.torch import ProcessGroupCommunicator, SparseLinear


def new_model(seed):
    torch.manual_seed(seed)
    layers = SparseLinear(8, 16, sparsity=0.7), torch.nn.Tanh(), SparseLinear(16, 3, sparsity=0.5)
    return torch.nn.Sequential(*layers).double()


def check_distributed_data_parallel(rank):
    lone, model = new_model(0), new_model(rank)
    torch.manual_seed(5)
    x = torch.randn(6, 8, dtype=torch.float64)
    model(x)  # So that it has a pattern of its own to forget.
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    patterns = []
    for module, rows in ((lone, x), (wrapped, x.chunk(2)[rank])):
        optimizer = torch.optim.Adam(module.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            module(rows).square().mean().backward()
            optimizer.step()
            patterns.append(model[0]._pattern())
    torch.testing.assert_close(model.state_dict(), lone.state_dict(), rtol=0, atol=1e-9)
    assert patterns[-1] is patterns[-3], "the broadcast of buffers must not drop the kernels' plans"


def check_broadcast(rank):
    model, x = new_model(rank), torch.ones(8, dtype=torch.float64)
    model(x)
    for tensor in model.state_dict().values():
        dist.broadcast(tensor, 0)
    assert model(x).equal(new_model(0)(x))


def test_two_ranks_over_gloo(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path / "store"], env=environment)
        for rank in range(2)
    ]
    try:
        assert [process.wait(timeout=300) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()


def test_a_group_must_be_started_first():
    with pytest.raises(RuntimeError, match="init_process_group"):
        ProcessGroupCommunicator()


if __name__ == "__main__":
    own = int(sys.argv[1])
    dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=own, world_size=2)
    check_distributed_data_parallel(own)
    check_broadcast(own)
    check_all(ProcessGroupCommunicator())
    dist.destroy_process_group()
