"""`sparsify` swaps a layer without changing what it computes, or says why it stays."""

import copy

import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("sievegrad.torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* beta state", "ignore:Sparse invariant")


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


class Foreign(nn.Module):
    def __init__(self):
        super().__init__()
        self.out_channels = 4
        self.weight, self.bias = nn.Parameter(torch.randn(4, 4)), nn.Parameter(torch.randn(4))

    def forward(self, x):
        return nn.functional.linear(x, self.weight, self.bias)


def named(name, module, forward, **members):
    return type(name, (Foreign,), {"__module__": module, "forward": forward, **members})


def transposed(layer, x):
    return x @ layer.weight + layer.bias


Geometric = named("Linear", "torch_geometric.nn.dense.linear", Foreign.forward)
Conv1D = named("Conv1D", "gpt", transposed, nf=4)


@pytest.mark.parametrize("kind", [Geometric, Conv1D, type("Projection", (Conv1D,), {})])
def test_other_libraries_layers_are_swapped_and_restored(kind):
    model, x = nn.Sequential(kind()), torch.randn(3, 4)
    want = model(x)
    assert not bridge.sparsify(model, 0).skipped
    assert isinstance(model[0], bridge.SparseLinear) and model[0].out_channels == 4
    torch.testing.assert_close(model(x), want)
    bridge.densify(model)
    assert type(model[0]) is kind and model(x).equal(want)


def with_buffer():
    layer = nn.Linear(4, 4)
    layer.register_buffer("scale", torch.ones(1))
    return layer


def parametrized(layer, name):
    return nn.utils.parametrize.register_parametrization(layer, name, nn.Tanh())


def overlapping():
    pair, table = nn.Sequential(nn.Linear(4, 4), nn.Embedding(5, 4)), torch.randn(5, 4)
    pair[0].weight.data, pair[1].weight.data = table[1:], table
    return pair


STAYING = {
    "foreign": (Foreign, "not a known linear layer"),
    "foreign parametrized": (lambda: parametrized(Foreign(), "weight"), "not a known linear layer"),
    "recurrent": (lambda: nn.GRU(4, 4), "GRU has weight matrices"),
    "bilinear": (lambda: nn.Bilinear(4, 4, 4), "Bilinear has weight matrices"),
    "lazy": (lambda: nn.LazyLinear(4), "lazy"),
    "namesake": (named("Conv1D", "gpt", Foreign.forward, nf=4), "forward of its own"),
    "bias": (lambda: parametrized(nn.Linear(4, 4), "bias"), "bias is not a plain parameter"),
    "buffer": (with_buffer, "such as scale"),
    "overlap": (overlapping, "tied to 1.1.weight"),
}


@pytest.mark.parametrize("name", STAYING)
def test_a_module_that_stays_is_reported(name):
    make, reason = STAYING[name]
    others = nn.Embedding(4, 4), nn.Conv1d(4, 4, 2), nn.LayerNorm((4, 4))
    report = bridge.sparsify(nn.Sequential(nn.Linear(4, 4), make(), *others), 0.5)
    (given,) = report.skipped.values()
    assert reason in given and len(report.layers) == 1


def test_unaligned_weights_are_pruned():
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(3, 4)
    twin = copy.deepcopy(model)
    for p in twin.parameters():
        shifted = bytearray(1) + p.detach().numpy().tobytes()
        p.data = torch.frombuffer(shifted, dtype=p.dtype, offset=1).view(p.shape)
    bridge.sparsify(model, 0.5), bridge.sparsify(twin, 0.5)
    assert twin(x).equal(model(x))


def test_an_optimizer_that_was_left_behind_raises():
    model = nn.Sequential(nn.Linear(4, 4))
    stale = torch.optim.SGD(model.parameters(), lr=0.1)
    for swap in lambda: bridge.sparsify(model, 0.5), lambda: bridge.densify(model):
        swap()
        model(torch.ones(4)).sum().backward()
        with pytest.raises(sg.Error, match="Pass optimizer="):
            stale.step()
        stale = torch.optim.SGD(model.parameters(), lr=0.1)
        stale.step()
