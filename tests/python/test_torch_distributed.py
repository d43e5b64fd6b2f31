"""Run as a program, this file is one rank over Gloo."""

import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from rank_cases import check_all

import sievegrad as sg
from sievegrad.torch import (
    SET,
    ProcessGroupCommunicator,
    RigL,
    SparseLinear,
    SparsePattern,
    sparsify,
)


def new_model(seed):
    torch.manual_seed(seed)
    layers = SparseLinear(8, 16, sparsity=0.7), torch.nn.Tanh(), SparseLinear(16, 3, sparsity=0.5)
    return torch.nn.Sequential(*layers).double()


def train(module, rows, schedule_of=None):
    optimizer = torch.optim.Adam(module.parameters(), lr=0.1)
    schedule = schedule_of and schedule_of(optimizer)
    for _ in range(4):
        optimizer.zero_grad()
        module(rows).square().mean().backward()
        optimizer.step()
        if schedule:
            schedule.step()


def check_distributed_data_parallel(rank, rule=None, compiles=False, **options):
    lone, model = new_model(0), new_model(rank)
    torch.manual_seed(5)
    x = torch.randn(6, 8, dtype=torch.float64)
    model(x)  # So that it has a pattern of its own to forget.
    wrapped = torch.nn.parallel.DistributedDataParallel(model, **options)
    first = model[0].col_indices.clone()
    train(lone, x, rule and (lambda o: rule(lone, o, interval=2, process_group=False)))
    torch.manual_seed(rank)
    run = torch.compile(wrapped, backend="aot_eager") if compiles else wrapped
    train(run, x.chunk(2)[rank], rule and (lambda o: rule(model, o, interval=2)))
    assert first.equal(model[0].col_indices) == (rule is None)
    state = model.state_dict()
    if rule is not SET:
        torch.testing.assert_close(state, lone.state_dict(), rtol=0, atol=1e-9)
    states = [None, None]
    dist.all_gather_object(states, state)
    torch.testing.assert_close(*states, rtol=0, atol=0)


class Smoothing(torch.nn.Module):
    def __init__(self, rank):
        super().__init__()
        self.layers, self.graph = (
            new_model(rank),
            SparsePattern(torch.tensor([[0], [rank]]), (2, 2)),
        )
        self.register_buffer("count", torch.tensor(rank))

    def forward(self, x):
        return self.graph.spmm(self.layers(x))


def check_that_only_other_buffers_are_sent(rank):
    model = Smoothing(rank)
    wrapped = torch.nn.parallel.DistributedDataParallel(model)
    assert model.graph.indices.tolist() == [[0], [0]]
    patterns = model.graph.indices, model.layers[0].col_indices
    versions = [x._version for x in patterns]
    model.count += rank
    train(wrapped, torch.ones(2, 8, dtype=torch.float64))
    assert model.count == 0 and versions == [x._version for x in patterns]


def check_refusals(rank):
    with pytest.raises(sg.Error, match="different counts"):
        torch.nn.parallel.DistributedDataParallel(SparseLinear(8, 8, sparsity=0.5 + rank / 4))
    model = new_model(0)
    with pytest.raises(sg.Error, match="process_group"):
        SET(model, torch.optim.SGD(model.parameters()), interval=1).step()
    for change in (
        lambda: sparsify(model, 0.8),
        lambda: model.load_state_dict(new_model(0).state_dict()),
    ):
        wrapped = torch.nn.parallel.DistributedDataParallel(model)
        wrapped(torch.ones(8, dtype=torch.float64)).sum().backward()
        change()
        with pytest.raises(sg.Error, match="Wrap the model again"):
            wrapped(torch.ones(8, dtype=torch.float64))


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
    check_distributed_data_parallel(own, broadcast_buffers=False)
    check_distributed_data_parallel(own, SET)
    check_distributed_data_parallel(own, RigL, gradient_as_bucket_view=True)
    check_distributed_data_parallel(own, RigL, compiles=True)
    check_that_only_other_buffers_are_sent(own)
    check_refusals(own)
    check_broadcast(own)
    check_all(ProcessGroupCommunicator())
    dist.destroy_process_group()
