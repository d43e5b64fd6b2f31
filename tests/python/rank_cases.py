"""Checks that every rank runs, under mpirun or over Gloo. Each compares with its own lone run."""

import sys

import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.distributed import Communicator, DataParallel, DistributedError, check_same
from sievegrad.nn import functional as F
from sievegrad.utils.data import DataLoader, TensorDataset


class Counting(Communicator):
    def __init__(self, inner):
        self.inner, self.rank, self.size, self.sent = inner, inner.rank, inner.size, 0

    def start_sum(self, own):
        self.sent += own.nbytes
        return self.inner.start_sum(own)

    def broadcast(self, data):
        self.sent += data.nbytes
        return self.inner.broadcast(data)

    def gather(self, data, counts):
        self.sent += data.nbytes
        return self.inner.gather(data, counts)


class Mixed(nn.Module):
    """Every kind of parameter. `rare` serves just the examples whose first token is 0."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(40, 16, sparse=True)
        self.conv = nn.Conv1d(3, 4, 5, padding=2)
        sg.sparsity.sparsify(self.conv, 0.6)
        self.layers = nn.ModuleList(
            nn.SparseLinear(16, 16, sparsity=0.5, layout=layout, blocksize=blocks)
            for layout, blocks in [
                (sg.sparse_csr, None),
                (sg.sparse_bsr, (4, 4)),
                (sg.sparse_csc, None),
                (sg.sparse_coo, None),
                (sg.sparse_semi_structured, None),
            ]
        )
        self.rare = nn.SparseLinear(16, 16, sparsity=0.5)
        self.masked = nn.Parameter(sg.masked.masked_tensor(sg.randn(16, 5), sg.rand(16, 5) < 0.6))
        self.register_buffer("positions", sg.arange(4).expand(3, 4))
        self.unused = nn.Parameter(sg.ones(3))

    def forward(self, tokens):
        x = self.conv(self.table(tokens)).tanh().mean(1)
        for layer in self.layers:
            x = x + layer(x).tanh()
        rows = (tokens[:, 0] == 0).nonzero()[:, 0]
        if len(rows):
            x = x.index_add(0, rows, self.rare(x[rows]))
        return (x @ self.masked).to_tensor(0)


def trained(rule, world):
    rank = world.rank if world else 0
    sg.manual_seed(1)
    # The last batch has 2 examples, so that some ranks get none.
    examples = TensorDataset(sg.randint(12, (35, 3)), sg.randint(5, (35,)))
    sg.manual_seed(2 + rank)
    model = Mixed().double()
    parallel = world and DataParallel(model, world, bucket_bytes=1000)
    optimizer = sg.optim.Adam(model.parameters(), lr=0.01)
    if rule == "pruning":
        schedule = sg.sparsity.GradualPruning(model.layers[:4], optimizer, end_step=9, interval=3)
    elif rule == "set":
        schedule = sg.sparsity.SET(model, optimizer, interval=3)
    else:
        sampled = 2 if rule == "sampled" else None
        schedule = sg.sparsity.RigL(model, optimizer, interval=3, candidates_per_entry=sampled)
    losses, changes = [], 0
    for _ in range(3):
        for tokens, labels in DataLoader(examples, 11, shuffle=True, communicator=world):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(tokens), labels)
            if parallel:
                losses.append(parallel.backward(loss, len(labels)))
            else:
                loss.backward()
                losses.append(loss.item())
            assert model.table.weight.grad.is_sparse and model.unused.grad is None
            optimizer.step()
            changes += schedule.step()
    assert changes >= 3
    return model, losses


def check_ranks_reproduce_one_process(world):
    for rule in ("set", "rigl", "sampled", "pruning"):
        (got, losses), (want, lone_losses) = trained(rule, world), trained(rule, None)
        assert losses == pytest.approx(lone_losses, abs=1e-9, rel=0)
        for (name, a), b in zip(got.named_parameters(), want.parameters(), strict=True):
            (*positions, values), (*lone_positions, lone) = sg.to_parts(a)[1], sg.to_parts(b)[1]
            assert all(map(sg.equal, positions, lone_positions)), (rule, name)
            assert (values - lone).abs().amax().item() < 1e-9, (rule, name)
            check_same(world, name, values.tolist())


def check_accumulation_over_uneven_batches(world):
    sg.manual_seed(3)
    model = nn.Linear(4, 2, dtype=sg.float64)
    parallel, x = DataParallel(model, world), sg.randn(7, 4, dtype=sg.float64)
    (want,) = sg.autograd.grad(model(x).square().sum() / 7, [model.weight])
    parts = [part for (part,) in DataLoader(TensorDataset(x), 6, communicator=world)]
    count = sum(map(len, parts))
    (model(parts[0]).square().sum() / count).backward()
    parallel.backward(model(parts[1]).square().sum() / count, count)
    assert sg.allclose(model.weight.grad, want, rtol=0, atol=1e-12)


def check_a_step_sends_what_is_stored(world):
    model = nn.Sequential(
        nn.SparseLinear(784, 1024, sparsity=0.9),
        nn.SparseLinear(1024, 1024, sparsity=0.9),
        nn.Linear(1024, 10),
    )
    counting = Counting(world)
    parallel = DataParallel(model, counting)
    optimizer = sg.optim.SGD(model.parameters(), lr=0.01)
    schedule = sg.sparsity.RigL(model, optimizer, interval=2)
    for _ in range(2):
        optimizer.zero_grad()
        parallel.backward(model(sg.randn(4, 784)).square().mean())
        optimizer.step()
        schedule.step()
    stored = sum(4 * x.nnz for x in model.parameters())
    traffic = parallel.traffic
    assert traffic.steps == 2 * (stored + 80 + 40 * 6)
    assert traffic.setup + traffic.steps + traffic.rewiring == counting.sent
    assert traffic.rewiring == 4 * (784 + 1024) * 1024 + 2 * 32


def check_buckets_leave_during_backward(world):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    parallel = DataParallel(model, world, bucket_bytes=1)
    for _ in range(2):
        before, during = parallel.traffic.steps, []
        hidden = model[0](sg.ones(4))
        hidden.register_hook(lambda _, seen=during: seen.append(parallel.traffic.steps))
        parallel.backward(model[1](hidden).sum())
    assert during == [before + 80 + 4 * (4 + 16)]


class Nested(sg.autograd.Function):
    """Adds 1 to a parameter's gradient in a backward pass of its own."""

    @staticmethod
    def forward(ctx, x, parameter):
        ctx.parameter = parameter[0]
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        with sg.enable_grad():
            ctx.parameter.sum().backward()
        return grad, None


def check_gradients_of_mixed_kinds(world):
    model = nn.Embedding(6, 2, sparse=True, dtype=sg.bfloat16)
    table, parallel = model.weight, DataParallel(model, world)
    for uses_whole in (True, True, False):
        model.zero_grad()
        is_whole = uses_whole and world.rank == 0
        loss = table.sum() if is_whole else model(sg.tensor([world.rank])).sum()
        parallel.backward(loss * world.size)
        want = [uses_whole + (uses_whole <= row < world.size) for row in range(6)]
        assert table.grad.is_sparse != uses_whole
        assert table.grad.to_dense()[:, 0].tolist() == pytest.approx(want, abs=0.02)
    for _ in range(2):
        model.zero_grad()
        scale = Nested.apply(sg.ones((), requires_grad=True), [table])
        parallel.backward(scale * table.float().sum())
        assert table.grad.tolist() == [[2, 2]] * 6


def check_differences_are_errors_on_every_rank(world):
    is_last = world.rank == world.size - 1
    last = rf"on rank {world.size - 1}\."
    with pytest.raises(DistributedError, match=rf"weight is .*\[2, 4\] on rank 0.*\[3, 4\] {last}"):
        DataParallel(nn.Linear(4, 2 + is_last), world)
    with pytest.raises(DistributedError, match=f"bucket_bytes is 1 on rank 0, but 2 {last}"):
        DataParallel(nn.Linear(4, 2), world, bucket_bytes=1 + is_last)
    with pytest.raises(DistributedError, match=r"has '' where rank .* has 'bias'"):
        DataParallel(nn.Linear(4, 2, bias=is_last), world)

    def run(message, change, error=DistributedError, weight=1):
        model = nn.SparseLinear(8, 8, sparsity=0.5)
        parallel = DataParallel(model, world)
        parallel.backward(model(sg.ones(8)).sum())
        kept = change(model)
        with pytest.raises(error, match=message):
            parallel.backward(model(sg.ones(8)).sum(), weight)
        return kept

    def step(model, **settings):
        sg.optim.Adam(model.parameters(), **settings).step()

    run(
        f"weight is .* 32 entries on rank 0, but .* 31 entries {last}",
        lambda model: is_last and sg.sparsity.rewire(model.weight, sg.tensor([0])),
    )
    run("about to be rewired", lambda m: is_last and sg.sparsity.GradientRecorder(m.weight))
    run("optimizer's settings", lambda model: step(model, lr=0.1 + is_last))
    run("optimizer's settings", lambda model: step(model, betas=(0.5 * is_last, 0.9)))

    def step_resumed_on_the_last(model):
        optimizer = sg.optim.Adam(model.parameters())
        optimizer.state[model.bias]["step"] = int(is_last)
        optimizer.step()

    def step_alone(model):
        model(sg.ones(8)).sum().backward()
        with pytest.raises(DistributedError, match="this rank's gradient alone"):
            step(model)

    run("count of steps", step_resumed_on_the_last)
    run("the weight is 0 on every rank", step_alone, ValueError, 0)


def check_all(world):
    sg.manual_seed(world.rank)
    check_ranks_reproduce_one_process(world)
    check_accumulation_over_uneven_batches(world)
    check_a_step_sends_what_is_stored(world)
    check_buckets_leave_during_backward(world)
    check_gradients_of_mixed_kinds(world)
    check_differences_are_errors_on_every_rank(world)
    sys.stdout.write(f"rank {world.rank} of {world.size} is done\n")


if __name__ == "__main__":
    check_all(sg.distributed.mpi_world())
