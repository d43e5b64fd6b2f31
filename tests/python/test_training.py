import pickle
from pathlib import Path

import pytest

import sievegrad as sg
from sievegrad import nn, optim, sparsity


def descend(layer, optimizer, steps, schedule=None):
    """Teaches the layer to copy its input."""
    for _ in range(steps):
        x = sg.randn(32, 8, device=layer.weight.device)
        optimizer.zero_grad()
        nn.functional.mse_loss(layer(x), x).backward()
        optimizer.step()
        if schedule:
            schedule.step()


class Momentum(optim.Optimizer):
    """Written as for PyTorch."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @sg.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                velocity = self.state[p].setdefault("velocity", sg.zeros_like(p))
                p.add_(velocity.mul_(0.5).add_(p.grad), alpha=-group["lr"])


def test_a_subclass_matches_the_builtin_through_rewiring():
    def trained(make):
        sg.manual_seed(1)
        layer = nn.SparseLinear(8, 8, sparsity=0.5)
        optimizer = make(layer.parameters(), 0.5)
        descend(layer, optimizer, 10, sparsity.SET(layer, optimizer, interval=3))
        return layer.weight

    assert trained(Momentum).allclose(trained(lambda p, lr: optim.SGD(p, lr, 0.5)), atol=1e-6)


@pytest.mark.parametrize(
    "schedule, start, stored",
    [
        (
            lambda *both: sparsity.RigL(*both, interval=10, drop_fraction=0.4, end_step=100),
            0.75,
            16,
        ),
        (
            lambda *both: sparsity.GradualPruning(
                *both, final_sparsity=0.875, end_step=90, interval=30
            ),
            0,
            8,
        ),
    ],
)
def test_schedules_find_the_diagonal(schedule, start, stored, device):
    layer = nn.SparseLinear(8, 8, sparsity=start, bias=False, device=device)
    optimizer = optim.Adam(layer.parameters(), lr=0.1)
    descend(layer, optimizer, 150, schedule(layer, optimizer))
    assert layer.weight.nnz == optimizer.state[layer.weight]["exp_avg"].nnz == stored
    assert layer.weight.allclose(sg.eye(8, device=device), atol=0.05)


def test_a_rule_from_the_public_parts():
    weight = sparsity.prune(sg.tensor([[0.1, 5.0, 0.0], [0.0, 0.0, -2.0]]), 0.5).requires_grad_()
    recorder = sparsity.GradientRecorder(weight)
    (weight @ sg.tensor([1.0, -7.0, 2.0])).sum().backward()
    grow = sparsity.top_unstored_gradients(recorder, 1)
    sparsity.rewire(weight, sparsity.smallest_entries(weight, 1), grow, sg.tensor([9.0]))
    assert weight.to_dense().tolist() == [[0, 5, 0], [0, 9, -2]]


def test_a_rule_for_two_of_four():
    weight = sg.sparse.to_sparse_semi_structured(sg.tensor([[1.0, 2, 0, 0, 0, 3, 4, 0]]))
    recorder = sparsity.GradientRecorder(weight.requires_grad_())
    (weight @ sg.arange(8.0)).sum().backward()
    drop = sparsity.smallest_entries(weight, 1)
    assert sparsity.top_replacements(recorder, drop).tolist() == [[0], [3]]
    assert sparsity.random_replacements(weight, drop).tolist() in ([[0], [2]], [[0], [3]])


def test_saved_state_resumes_to_the_same_bits_after_rewiring():
    def make():
        layer = nn.SparseLinear(8, 8, sparsity=0.5)
        groups = [{"params": layer.weight}, {"params": [layer.bias], "weight_decay": 0}]
        return layer, optim.AdamW(groups, lr=0.05)

    layer, optimizer = make()
    descend(layer, optimizer, 5, sparsity.SET(layer, optimizer, interval=2))
    saved = pickle.dumps((layer.state_dict(), optimizer.state_dict(), sg.get_rng_state()))
    descend(layer, optimizer, 3)

    resumed, other = make()
    for load, state in zip(
        (resumed.load_state_dict, other.load_state_dict, sg.set_rng_state),
        pickle.loads(saved),
        strict=True,
    ):
        load(state)
    descend(resumed, other, 3)
    assert resumed.weight.equal(layer.weight) and resumed.bias.equal(layer.bias)


def test_training_objects_pickled_in_format_1_go_on():
    saved = pickle.loads((Path(__file__).parent / "format_1_training.pickle").read_bytes())
    for rule, stored in (("SET", 32), ("RigL", 32), ("GradualPruning", 16)):
        layer, optimizer, rates, schedule = saved[rule]
        assert type(schedule).__name__ == rule and schedule.state_dict()["steps"] == 3
        assert optimizer.state[layer.weight]["exp_avg"].nnz == layer.weight.nnz
        before = layer.weight.to_sparse_coo().indices().tolist()
        descend(layer, optimizer, 7, schedule)
        assert layer.weight.to_sparse_coo().indices().tolist() != before
        assert layer.weight.nnz == stored
        rates.step()
        assert optimizer.param_groups[0]["lr"] == pytest.approx(0.025)
    assert saved["assembler"]([1.0, 2.0, 3.0]).to_dense().tolist() == [[0, 4], [2, 0]]


def test_closures_and_changed_rates():
    x = sg.tensor(1.0, requires_grad=True)
    optimizer = optim.SGD([x], lr=1)
    optimizer.param_groups[0]["lr"] = 0.25
    assert optimizer.step(lambda: (x * 2).backward() or "loss") == "loss" and x == 0.5


@pytest.mark.parametrize(
    "make, rates",
    [
        (lambda o: optim.lr_scheduler.StepLR(o, 2, 0.5), [4, 4, 2, 2]),
        (lambda o: optim.lr_scheduler.CosineAnnealingLR(o, 3), [4, 3, 1, 0]),
        (lambda o: optim.lr_scheduler.LambdaLR(o, lambda step: step + 1), [4, 8, 12, 16]),
    ],
)
def test_learning_rates(make, rates):
    schedule = make(optim.SGD([sg.ones(1)], lr=4))
    for rate in rates:
        assert schedule.get_last_lr() == [pytest.approx(rate)]
        schedule.step()


def test_senseless_settings_are_refused_at_once():
    x = sg.ones(1, requires_grad=True)
    for text, make in {
        "lr is -1": lambda: optim.Adam([{"params": [x], "lr": -1}]),
        "given twice": lambda: optim.SGD([x, x]),
        "not a leaf": lambda: optim.SGD([x * 2]),
        "no parameters": lambda: optim.SGD([]),
    }.items():
        with pytest.raises(ValueError, match=text):
            make()


@pytest.mark.parametrize("distribution", ["erk", "global"])
def test_gradual_pruning_ends_at_its_distribution(distribution):
    model = sg.nn.Sequential(sg.nn.Linear(4, 40), sg.nn.Linear(40, 40))
    sg.sparsity.sparsify(model, 0.0)
    weights = [layer.weight for layer in model]
    densities = sg.sparsity.layer_densities(weights, 0.8, distribution)
    optimizer = sg.optim.SGD(model.parameters(), lr=0.1)
    pruning = sg.sparsity.GradualPruning(
        model, optimizer, final_sparsity=0.8, end_step=3, interval=1, distribution=distribution
    )
    for _ in range(3):
        pruning.step()
    assert [w.nnz / w.numel() for w in weights] == pytest.approx(densities, abs=0.01)
    assert densities[0] > 2 * densities[1]


def test_rigl_samples_a_huge_convolution_without_its_dense_gradient():
    layer = sg.nn.SparseConv2d(100_000, 100_000, 3, sparsity=1 - 1e-7)  # 360 GB if dense.
    optimizer = sg.optim.SGD(layer.parameters(), lr=0.1)
    rigl = sg.sparsity.RigL(layer, optimizer, interval=1)
    before = layer.weight.indices()
    layer(sg.randn(1, 100_000, 3, 3)).square().sum().backward()
    assert rigl.step()
    after = layer.weight.indices()
    assert after.shape == before.shape and not sg.equal(after, before)


@pytest.mark.parametrize(("kind", "flag"), [(optim.SGD, "nesterov"), (optim.RMSprop, "centered")])
def test_a_flag_that_is_none_is_off(kind, flag):
    def stepped(value):
        weight = nn.Parameter(sg.ones(2))
        weight.grad = sg.ones(2)
        kind([weight], lr=0.1, momentum=0.9, **{flag: value}).step()
        return weight.tolist()

    assert stepped(None) == stepped(False) != stepped(True)


def test_each_step_reads_the_options_that_its_group_has_then():
    weight = nn.Parameter(sg.zeros(1, dtype=sg.float64))
    weight.grad = sg.ones_like(weight)
    optimizer = optim.SGD([weight], lr=1, momentum=0.5)
    momentum = optimizer.param_groups[0]["momentum"] = sg.zeros((), dtype=sg.float64)
    velocity = distance = 0.0
    for step in range(100):
        momentum.fill_((step % 40 + 1) / 50)
        optimizer.step()
        velocity = momentum.item() * velocity + 1
        distance += velocity
    assert weight.item() == pytest.approx(-distance)
    momentum.fill_(float("nan"))
    with pytest.raises(ValueError, match="momentum is nan"):
        optimizer.step()
