"""The layer computes with the pattern and values in its state, and `weight` shows them."""

import copy
import io
import pickle

import numpy as np
import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("sievegrad.torch")
swa = pytest.importorskip("torch.optim.swa_utils")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* beta state", "ignore:Sparse invariant")

LAYOUTS = {
    "csr": {},
    "bsr": {"layout": sg.sparse_bsr, "blocksize": (2, 2)},
    "2:4": {"layout": sg.sparse_semi_structured},
}


@pytest.fixture(params=LAYOUTS)
def make(request):
    """Each call gives a layer with another pattern, and the same count of entries."""
    torch.manual_seed(0)

    def layer():
        model = nn.Sequential(nn.Linear(32, 24, dtype=torch.float64))
        bridge.sparsify(model, 0.5, **LAYOUTS[request.param])
        return model[0]

    return layer


def matrix_of(layer):
    """The weight that the layer computes with."""
    with torch.no_grad():
        return (layer(torch.eye(layer.in_features).to(layer.values)) - layer.bias).T


def assert_same(layer, other):
    torch.testing.assert_close(matrix_of(layer), matrix_of(other))
    torch.testing.assert_close(layer.weight.to_dense(), matrix_of(other))


def through_numpy(to, of):
    to.detach().numpy()[...] = of.detach().numpy()


def in_inference_mode(to, of):
    with torch.inference_mode():
        to.data.copy_(of)


WRITES = {
    "data.copy_": lambda to, of: to.data.copy_(of),
    "data =": lambda to, of: setattr(to, "data", of.detach().clone()),
    "storage": lambda to, of: to.untyped_storage().copy_(of.untyped_storage()),
    "foreach": lambda to, of: torch._foreach_copy_([to.data], [of.data]),
    "numpy": through_numpy,
    "dlpack": lambda to, of: torch.from_dlpack(to.detach()).copy_(of),
    "ours": lambda to, of: sg.from_torch(to).copy_(sg.from_torch(of)),
    "inference": in_inference_mode,
}


def tensors_of(layer):
    return [*layer.parameters(), *layer.buffers()]


@pytest.mark.parametrize("write", WRITES)
def test_the_pattern_follows_any_write(make, write):
    layer = make()
    for source in make(), make():
        assert not torch.equal(matrix_of(layer) != 0, matrix_of(source) != 0)
        for to, of in zip(tensors_of(layer), tensors_of(source), strict=True):
            WRITES[write](to, of)
        assert_same(layer, source)


@pytest.mark.parametrize("take", [lambda x: x.numpy(), np.from_dlpack])
@pytest.mark.parametrize("shares", [False, True])
def test_the_pattern_follows_arrays_that_were_taken_earlier(make, shares, take):
    layer, source = make().share_memory() if shares else make(), make()
    arrays = [take(x.detach()) for x in tensors_of(layer)]
    matrix_of(layer)
    for array, of in zip(arrays, tensors_of(source), strict=True):
        array[...] = of.detach().numpy()
    assert_same(layer, source)


def test_layers_on_one_state_both_follow_it(make):
    first, second, source = make(), make(), make()
    second.load_state_dict(first.state_dict(), assign=True)
    assert_same(second, first)
    for to, of in zip(tensors_of(first), tensors_of(source), strict=True):
        to.data.copy_(of)
    assert_same(first, source)
    assert_same(second, source)


def test_a_layer_made_in_inference_mode_follows_writes(make):
    with torch.inference_mode():
        layer, source = make(), make()
        matrix_of(layer)
        for to, of in zip(tensors_of(layer), tensors_of(source), strict=True):
            to.copy_(of)
        assert_same(layer, source)


def saved_and_loaded(x, **options):
    file = io.BytesIO()
    torch.save(x, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def assigned(layer):
    empty = bridge.SparseLinear(32, 24, sparsity=0.9, device="meta")
    empty.load_state_dict(saved_and_loaded(layer.state_dict(), weights_only=True), assign=True)
    return empty


COPIES = {
    "deepcopy": copy.deepcopy,
    "pickle": lambda layer: pickle.loads(pickle.dumps(layer)),
    "save": lambda layer: saved_and_loaded(layer, weights_only=False),
    "assign": assigned,
    "type": lambda layer: copy.deepcopy(layer).type(torch.float64),
}


@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_keeps_its_pattern_without_rereading_it(make, copied, monkeypatch):
    layer = make()
    twin = COPIES[copied](layer)
    assert_same(twin, layer)
    with torch.no_grad():
        for buffer in twin.buffers():
            buffer.copy_(buffer * 0.9 + buffer * 0.1)
    assert_same(twin, layer)
    monkeypatch.setattr(sg._core, "_list_entries", None)
    monkeypatch.setattr(torch, "equal", None)
    assert_same(twin, layer)


def test_what_is_saved_holds_plain_tensors(make):
    layer = make()
    assert b"Indices" not in pickle.dumps(layer) and b"ReadOnly" not in pickle.dumps(layer.weight)
    assert {*map(type, saved_and_loaded(layer.state_dict()).values())} == {torch.Tensor}


AVERAGES = {
    "default": {},
    "ema": {"avg_fn": swa.get_ema_avg_fn(0.999)},
    "multi ema": {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.9)},
    "multi swa": {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
}


@pytest.mark.parametrize("name", AVERAGES)
def test_an_average_keeps_the_pattern_and_refuses_another(make, name):
    layer = make()
    average = swa.AveragedModel(layer, use_buffers=True, **AVERAGES[name])
    for _ in range(4):
        average.update_parameters(layer)
    assert_same(average.module, layer)
    with pytest.raises(sg.Error, match="cannot be averaged"):
        average.update_parameters(make())


def test_an_average_of_state_dicts_keeps_the_pattern(make):
    layer = make()
    twin, state = copy.deepcopy(layer), layer.state_dict()
    for name, x in twin.state_dict().items():
        x.copy_(0.9 * x + 0.1 * state[name])
    assert_same(twin, layer)
    twin.load_state_dict({name: 0.9 * x + 0.1 * x for name, x in state.items()})
    assert_same(twin, layer)


USES = {
    "dense": lambda w, x: w.to_dense().square().sum(),
    "linear": lambda w, x: nn.functional.linear(x, w).sin().sum(),
    "transposed": lambda w, x: (x @ w.t().to_dense()).sin().sum(),
    "sum": lambda w, x: w.sum(),
}


@pytest.mark.parametrize("use", USES)
def test_gradients_through_the_weight_reach_the_values(make, use):
    layer, x = make(), torch.randn(3, 32, dtype=torch.float64)
    dense = matrix_of(layer).requires_grad_()
    for weight in layer.weight, dense:
        USES[use](weight, x).backward()
    torch.testing.assert_close(layer.weight.grad.to_dense(), dense.grad * (dense != 0))


def test_the_weight_differentiates_twice(make):
    layer = make()
    loss = (layer.weight.to_dense() ** 3).sum() + (layer.weight.values() ** 3).sum()
    (slope,) = torch.autograd.grad(loss, layer.values, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), layer.values)
    torch.testing.assert_close(curvature, 12 * layer.values)


LOST_WRITES = {
    "zeros_": lambda layer: nn.init.zeros_(layer.weight),
    "normal_": lambda layer: nn.init.normal_(layer.weight),
    "data": lambda layer: layer.weight.data.mul_(2),
    "data =": lambda layer: setattr(layer.weight, "data", layer.weight * 2),
    "detach": lambda layer: layer.weight.detach().zero_(),
    "transpose": lambda layer: layer.weight.t().zero_(),
    "operator": lambda layer: layer.weight.__imul__(2),
    "item": lambda layer: layer.weight.__setitem__(0, 1),
    "out": lambda layer: torch.neg(layer.weight, out=layer.weight),
    "foreach": lambda layer: torch._foreach_zero_([layer.weight]),
    "aten": lambda layer: torch.ops.aten.zero_.default(layer.weight),
    "indices": lambda layer: layer.weight.col_indices()[:1].zero_(),
    "assignment": lambda layer: setattr(layer, "weight", nn.Parameter(torch.ones(24, 32))),
    "hook": lambda layer: layer.weight.register_hook(print),
}


@pytest.mark.parametrize("write", LOST_WRITES)
def test_a_write_that_would_be_lost_raises(make, write):
    layer = make()
    before = copy.deepcopy(layer)
    with pytest.raises(sg.Error, match="`values`"), torch.no_grad():
        LOST_WRITES[write](layer)
    assert_same(layer, before)


def test_a_write_to_the_weights_values_takes_effect(make):
    layer = make()
    weight, before = layer.weight, matrix_of(layer)
    loss = weight.to_dense().sum()
    with torch.no_grad():
        weight.values().mul_(2)
        layer.weight.data.values().mul_(3)
        weight.clone().zero_(), weight.to_dense().zero_()
    torch.testing.assert_close((matrix_of(layer), weight.to_dense()), (6 * before, 6 * before))
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_freezing_the_weight_freezes_the_values(make):
    layer = make()
    layer.weight.requires_grad = False
    assert not layer.values.requires_grad
    assert layer.weight.requires_grad_().requires_grad and layer.values.requires_grad


def test_a_weight_first_read_in_inference_mode_trains(make):
    layer = make()
    with torch.inference_mode():
        layer.weight.to_dense()
    layer.weight.to_dense().sum().backward()
    assert layer.values.grad.eq(1).all()


def test_reset_parameters_follows_pytorchs_seed_and_each_rows_count(make):
    layer = make()
    before, twin, bias = matrix_of(layer), copy.deepcopy(layer), layer.bias.clone()
    for each in layer, twin:
        torch.manual_seed(1)
        each.reset_parameters()
    after = matrix_of(layer)
    assert_same(layer, twin)
    assert torch.equal(after != 0, before != 0) and not after.equal(before)
    scaled = after.abs() * (after != 0).sum(1, keepdim=True).sqrt()
    assert 0.9 < scaled.max() <= 1.001 and not layer.bias.equal(bias)


def test_loading_another_count_of_entries_needs_the_optimizers_state_too():
    layer, denser = (bridge.SparseLinear(8, 8, sparsity=share) for share in (0.9, 0.5))
    optimizer = torch.optim.AdamW(layer.parameters(), fused=True)
    earlier_loss = layer(torch.ones(8)).sum()
    earlier_loss.backward()
    optimizer.step()
    layer.load_state_dict(denser.state_dict())
    layer(torch.ones(8)).sum().backward()
    with pytest.raises(sg.Error, match="optimizer's state"):
        optimizer.step()
    optimizer.state.clear()
    optimizer.step()
    assert (layer.values < denser.values).all()


def test_a_layer_is_made_on_the_default_device():
    with torch.device("meta"):
        assert all(x.is_meta for x in tensors_of(bridge.SparseLinear(4, 4, sparsity=0.5)))
