"""Generators, and the distributions that samples follow."""

import copy
import math
import pickle

import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.nn import functional as F
from sievegrad.utils.data import DataLoader, TensorDataset

MANY = 20000
HALVES = sg.full((6, 8), 0.5)
INITIALISERS = "uniform normal trunc_normal orthogonal xavier_uniform xavier_normal kaiming_uniform"
DRAWS = {
    "rand": lambda **g: sg.rand(6, 8, **g),
    "randn": lambda **g: sg.randn((6, 8), **g),
    "randint": lambda **g: sg.randint(99, (20,), **g),
    "randperm": lambda **g: sg.randperm(20, **g),
    "rand_like": lambda **g: sg.rand_like(HALVES, **g),
    "randn_like": lambda **g: sg.randn_like(HALVES, **g),
    "randint_like": lambda **g: sg.randint_like(HALVES, 99, **g),
    "normal": lambda **g: sg.normal(HALVES, 2, **g),
    "bernoulli": lambda **g: HALVES.bernoulli(**g),
    "multinomial": lambda **g: sg.multinomial(HALVES, 5, **g),
    "gumbel_softmax": lambda **g: F.gumbel_softmax(HALVES, **g),
    "sparse.random": lambda **g: sg.sparse.random((9, 9), 0.3, **g),
    "loader": lambda **g: next(iter(DataLoader(TensorDataset(sg.arange(20)), 20, True, **g)))[0],
    **{
        name: lambda name=name, **g: getattr(sg.empty(6, 8), name)(**g)
        for name in ("uniform_", "normal_", "bernoulli_", "exponential_")
    },
    **{
        f"init.{name}_": lambda name=name, **g: getattr(nn.init, f"{name}_")(sg.empty(6, 8), **g)
        for name in INITIALISERS.split()
    },
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_takes_the_place_of_the_global_one(name):
    sg.manual_seed(5)
    first, second = DRAWS[name](), DRAWS[name](generator=None)
    before, own = sg.get_rng_state(), sg.Generator().manual_seed(5)
    assert DRAWS[name](generator=own).equal(first) and DRAWS[name](generator=own).equal(second)
    assert not first.equal(second) and sg.get_rng_state() == before
    with pytest.raises(sg.TypeError, match="Generator or None"):
        DRAWS[name](generator=5)


def test_a_generator_is_copied_and_restored():
    own = sg.Generator()
    assert not sg.rand(4, generator=own).equal(sg.rand(4))
    copies = (
        copy.copy(own),
        pickle.loads(pickle.dumps(own)),
        sg.Generator().set_state(own.get_state()),
    )
    following = sg.rand(4, generator=own)
    assert all(sg.rand(4, generator=each).equal(following) for each in copies)
    assert own.seed() == own.initial_seed() and own.manual_seed(-1).initial_seed() == 2**64 - 1


def test_an_export_refuses_a_generator():
    with pytest.raises(sg.Error, match="generator"):
        sg.export.export(lambda x: sg.rand_like(x, generator=sg.Generator()), (HALVES,))


def shares(positions):
    return (positions.flatten().bincount(minlength=4) / positions.numel()).tolist()


@pytest.mark.parametrize("dtype", [sg.float64, sg.float16])
def test_multinomial_follows_the_weights(device, dtype):
    weights = sg.tensor([1, 0, 3, 6], dtype=dtype, device=device)
    expected = pytest.approx([0.1, 0, 0.3, 0.6], abs=0.015)
    assert shares(weights.multinomial(MANY, True)) == expected
    assert shares(sg.stack([weights * 100, weights]).multinomial(MANY, True)[1]) == expected
    pairs = weights.expand(MANY, 4).multinomial(2)
    assert shares(pairs[:, 0]) == expected and (pairs[:, 0] != pairs[:, 1]).all()
    assert shares(pairs[pairs[:, 0] == 3, 1]) == pytest.approx([0.25, 0, 0.75, 0], abs=0.02)
    assert weights.multinomial(4)[3] == 1


@pytest.mark.parametrize("layout", [sg.sparse_coo, sg.sparse_csr, sg.sparse_csc])
def test_multinomial_takes_unstored_weights_for_zeros(device, layout):
    dense = sg.tensor([[1.0, 0, 3, 6], [0, 0, 2, 0]], device=device)
    weights = dense.to_sparse(layout=layout)
    own, twin = sg.Generator().manual_seed(1), sg.Generator().manual_seed(1)
    drawn = weights.multinomial(500, True, generator=own)
    assert sg.equal(drawn, dense.multinomial(500, True, generator=twin))
    firsts = dense[0].expand(MANY, 4).to_sparse(layout=layout).multinomial(2)[:, 0]
    assert shares(firsts) == pytest.approx([0.1, 0, 0.3, 0.6], abs=0.02)
    order = weights.multinomial(4).tolist()
    assert sorted(order[0][:3]) == [0, 2, 3] and order[0][3] == 1 and order[1] == [2, 0, 1, 3]
    masked = sg.masked.masked_tensor(weights, weights.with_values(weights.flat_values() != 6))
    assert set(masked.multinomial(99, True).flatten().tolist()) == {0, 2}
    with pytest.raises(sg.Error, match="present entries"):
        masked.multinomial(2).tolist()


def test_sampling_from_a_huge_sparse_tensor_costs_its_entries():
    side = 10**12
    x = sg.sparse_coo_tensor([[3, side - 1]], [2.0, 1.0], (side,))
    assert set(x.multinomial(50, True).tolist()) == {3, side - 1}
    assert sorted(x.multinomial(3).tolist()) == [0, 3, side - 1]
    assert sg.normal(x, x).nnz == sg.normal(0, x).nnz == 2


def test_normal_draws_apart_for_each_entry_of_a_sparse_deviation():
    mean = sg.tensor([5.0, 0, 7]).expand(MANY, 3).to_sparse_csr().requires_grad_()
    sample = sg.normal(mean, sg.tensor([2.0, 1, 0]).to_sparse())
    assert sample.layout == sg.sparse_csr
    assert sample.to_dense().mean(0).tolist() == pytest.approx([5, 0, 7], abs=0.05)
    assert sample.to_dense().std(0).tolist() == pytest.approx([2, 1, 0], abs=0.05)
    sample.sum().backward()
    assert not mean.grad.values().any()


def test_multinomial_never_draws_an_absent_position():
    data = sg.tensor([math.nan, 0, 1, 1])
    weights = sg.masked.as_masked_tensor(data, ~data.isnan())
    assert sorted(weights.multinomial(3).tolist()) == [1, 2, 3]
    assert set(weights.multinomial(99, True).tolist()) == {2, 3}
    with pytest.raises(sg.ValueError, match="present"):
        weights.multinomial(4)


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda x: sg.normal(3, 2, x.shape, device=x.device), 3, 2),
        (lambda x: sg.normal(x + 1, x[:1] + 0.5), 1, 0.5),
        (lambda x: sg.bernoulli(x + 0.2), 0.2, 0.4),
        (lambda x: x.bernoulli_(x + 0.8), 0.8, 0.4),
        (lambda x: x.long().bernoulli_(0.1), 0.1, 0.3),
        (lambda x: x.exponential_(4), 0.25, 0.25),
        (lambda x: x.bfloat16().exponential_(), 1, 1),
        (lambda x: sg.randint_like(x, 1, 3), 1.5, 0.5),
        (lambda x: nn.init.trunc_normal_(x), 0, 0.8796),
        (lambda x: nn.init.trunc_normal_(x, 0, 1, 0, math.inf), 0.7979, 0.6028),
        (lambda x: nn.init.trunc_normal_(x, std=0.02), 0, 0.02),
        (lambda x: nn.init.trunc_normal_(x, 0, 1, 5, 9), 5.1865, 0.1808),
    ],
)
def test_moments(device, draw, mean, deviation):
    sample = draw(sg.zeros(MANY, device=device)).double()
    assert sample.mean().item() == pytest.approx(mean, abs=0.03 * deviation)
    assert sample.std().item() == pytest.approx(deviation, rel=0.04)


def test_samples_keep_a_pattern(matrix):
    assert sg.bernoulli(matrix.clamp(max=1)).values().tolist() == [1, 1, 0]
    assert matrix.clone().bernoulli_(sg.tensor([0.0, 1, 1])).values().tolist() == [0, 1, 1]
    assert matrix.exponential_().nnz == 3 and nn.init.trunc_normal_(matrix).nnz == 3


def test_a_sample_gives_its_parameters_a_gradient_of_zero():
    p = sg.full((3,), 0.5, requires_grad=True)
    (sg.bernoulli(p) + sg.normal(p, p)).sum().backward()
    assert p.grad.tolist() == [0, 0, 0]


def test_hard_gumbel_softmax_is_one_hot_with_the_soft_gradient(device):
    logits = sg.tensor([1.0, 1e-9, 3, 6], device=device).log().requires_grad_()
    found = []
    for hard in False, True:
        sg.manual_seed(1)
        y = F.gumbel_softmax(logits[:, None].expand(4, MANY), 0.5, hard, dim=0)
        found += sg.autograd.grad(y[0].mean(), logits)
    assert set(y.flatten().tolist()) == {0, 1} and sg.allclose(*found)
    assert y.mean(1).tolist() == pytest.approx([0.1, 0, 0.3, 0.6], abs=0.015)


@pytest.mark.parametrize("shape", [(1, 1), (33, 33), (3, 7), (7, 3), (4, 2, 3), (0, 3)])
def test_orthogonal_rows_or_columns(device, shape):
    weight = nn.init.orthogonal_(sg.empty(shape, dtype=sg.float64, device=device), 3).flatten(1)
    short = weight if len(weight) < weight.shape[1] else weight.t()
    assert sg.allclose(short @ short.t(), 9 * sg.eye(len(short)).to(short), atol=1e-12)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("at least 0, but holds -1", lambda: sg.tensor([2.0, -1]).multinomial(1)),
        ("holds nan", lambda: sg.tensor([2.0, math.nan]).multinomial(1)),
        ("holds inf", lambda: sg.tensor([2.0, math.inf]).multinomial(1)),
        ("sum", lambda: sg.zeros(2, 2).multinomial(1)),
        ("replacement=True", lambda: sg.ones(2).multinomial(3)),
        ("sum", lambda: sg.zeros(2, 2, layout=sg.sparse_csr).multinomial(1)),
        ("would fill", lambda: sg.normal(HALVES.to_sparse(), 1)),
        ("would fill", lambda: sg.normal(1, HALVES.to_sparse())),
        ("would fill", lambda: F.gumbel_softmax(HALVES.to_sparse())),
        ("probabilities", lambda: sg.bernoulli(HALVES * 3)),
        ("std", lambda: sg.normal(HALVES, -HALVES)),
        ("size", lambda: sg.normal(0, 1)),
        ("lambd", lambda: sg.ones(1).exponential_(0)),
        ("tau", lambda: F.gumbel_softmax(HALVES, 0)),
        ("at most b", lambda: nn.init.trunc_normal_(sg.ones(1), a=3)),
        ("prune", lambda: nn.init.orthogonal_(HALVES.to_sparse())),
    ],
)
def test_bad_arguments_are_refused(words, call):
    with pytest.raises(sg.Error, match=words):
        call()
