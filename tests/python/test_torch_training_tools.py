"""Losses, hooks, parametrizations and the tools around backward do what PyTorch's do."""

import copy
import gc
import math
import pickle
import weakref

import pytest
import torch

import sievegrad as sg
from sievegrad import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def numbers(lib, *shape, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return lib.tensor(values.numpy()).requires_grad_()


def plain(result):
    if isinstance(result, tuple | list):
        return [plain(each) for each in result]
    return result.detach().to_dense().to_torch() if isinstance(result, sg.Tensor) else result


def expect_same(run):
    torch.testing.assert_close(plain(run(sg)), plain(run(torch)), equal_nan=True)


def filled(lib, module):
    with lib.no_grad():
        for seed, (_, param) in enumerate(sorted(module.double().named_parameters())):
            param.copy_(numbers(lib, *param.shape, seed=seed))
    return module


LOSSES = {
    "l1": lambda lib, **how: lib.nn.L1Loss(**how),
    "mse": lambda lib, **how: lib.nn.MSELoss(**how),
    "smooth": lambda lib, **how: lib.nn.SmoothL1Loss(beta=0.4, **how),
    "sharp": lambda lib, **how: lib.nn.SmoothL1Loss(beta=0, **how),
    "huber": lambda lib, **how: lib.nn.HuberLoss(delta=0.6, **how),
    "divergence": lambda lib, **how: lib.nn.KLDivLoss(**how),
    "log divergence": lambda lib, **how: lib.nn.KLDivLoss(log_target=True, **how),
    "bce": lambda lib, **how: lib.nn.BCELoss(numbers(lib, 4).detach(), **how),
    "logits": lambda lib, **how: lib.nn.BCEWithLogitsLoss(
        numbers(lib, 6, 1).detach(), pos_weight=numbers(lib, 4).detach().abs(), **how
    ),
    "classes": lambda lib, **how: lib.nn.CrossEntropyLoss(
        numbers(lib, 4).detach().abs(), label_smoothing=0.1, **how
    ),
}


@pytest.mark.parametrize("layout", ["strided", "sparse_coo", "sparse_csc", "sparse_bsr"])
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, reduction, layout):
    def run(lib):
        x, target = numbers(lib, 6, 4), numbers(lib, 6, 4, seed=1).detach().tanh().relu()
        if lib is sg and layout != "strided":
            blocks = (2, 2) if layout == "sparse_bsr" else None
            target = target.to_sparse(layout=getattr(sg, layout), blocksize=blocks)
        loss = LOSSES[name](lib, reduction=reduction)(x.sigmoid() if name == "bce" else x, target)
        return loss, lib.autograd.grad(loss.sin().sum(), x)

    expect_same(run)


@pytest.mark.parametrize("shape", [(), (5,), (3, 2, 4)])
def test_batchmean_divides_by_the_first_size(shape):
    expect_same(
        lambda lib: lib.nn.functional.kl_div(
            numbers(lib, *shape), numbers(lib, *shape).sigmoid(), reduction="batchmean"
        )
    )


def test_a_sparse_target_loses_no_small_terms_and_meets_no_impossible_class():
    target = sg.tensor([[1e4, 0, 0]]).to_sparse_csr()
    assert nn.functional.mse_loss(sg.tensor([[1e4, 0.5, 0]]), target, reduction="sum") == 0.25
    logits = sg.tensor([[0, 0, -math.inf]])
    assert nn.functional.cross_entropy(logits, target / 1e4).item() == pytest.approx(math.log(2))


def test_huber_has_a_slope_at_infinity():
    def run(lib):
        x = lib.tensor([math.inf, -1e30, 1, 0], requires_grad=True)
        loss = lib.nn.functional.huber_loss(x, lib.zeros(4), "none")
        return loss, lib.autograd.grad(loss.sum(), x)

    expect_same(run)


@pytest.mark.parametrize("options", [{"kdim": 3}, {"kdim": 3, "vdim": 5, "bias": False}])
def test_attention_with_keys_and_values_of_other_widths(options):
    def run(lib):
        layer = filled(lib, lib.nn.MultiheadAttention(4, 2, batch_first=True, **options))
        inputs = numbers(lib, 2, 3, 4), numbers(lib, 2, 5, 3), numbers(lib, 2, 5, layer.vdim)
        results = layer(*inputs, key_padding_mask=lib.arange(10).view(2, 5) > 7)
        return results, lib.autograd.grad(results[0].sin().sum(), [*inputs, *layer.parameters()])

    expect_same(run)
    ours, theirs = (lib.nn.MultiheadAttention(4, 2, **options) for lib in (sg, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())


def test_a_pretrained_table_keeps_its_padding_row_and_its_memory():
    def run(lib):
        table = numbers(lib, 4, 2).detach()
        layer = lib.nn.Embedding.from_pretrained(table, freeze=False, padding_idx=1)
        table.mul_(2)
        found = layer(lib.tensor([1, 3, 3]))
        found.sum().backward()
        return found, layer.weight.grad, layer.num_embeddings, table.requires_grad

    expect_same(run)


def test_buffers_and_dotted_names():
    model = nn.Sequential(nn.Linear(2, 2))
    model[0].kept, model[0].scratch = nn.Buffer(sg.ones(1)), nn.Buffer(sg.ones(1), persistent=False)
    model[0].scratch += 1
    model[0].scratch = model[0].scratch * 2
    for each in model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert list(each.state_dict()) == ["0.weight", "0.bias", "0.kept"]
        assert each.double().get_buffer("0.scratch").tolist() == [4]
        assert each.get_submodule("") is each and each.get_parameter("0.bias") is each[0].bias
    for find, name in (model.get_submodule, "0.bias"), (model.get_parameter, "1.bias"):
        with pytest.raises(AttributeError, match="has no"):
            find(name)


def two_ways(lib):
    class TwoWays(lib.nn.Module):
        def forward(self, x, scale, y, *, shift=0):
            return x * y * scale + shift, "label", x.sin()

    return TwoWays()


def test_forward_hooks_run_in_order_and_see_keywords():
    def run(lib):
        module, x = two_ways(lib), numbers(lib, 3)
        module.register_forward_pre_hook(lambda m, args: (args[0] + 1, *args[1:]))
        module.register_forward_pre_hook(
            lambda m, args, named: ((args[0] * 2, *args[1:]), named | {"shift": 5}),
            prepend=True,
            with_kwargs=True,
        )
        module.register_forward_hook(
            lambda m, args, named, out: out[0] * named["shift"] + args[0], with_kwargs=True
        )
        with module.register_forward_hook(lambda m, args, out: -out):
            inside = module(x, 2, x)
        return inside, module(x, 2, x, shift=1)

    expect_same(run)


@pytest.mark.parametrize("tracked", [(True, True), (False, True), (False, False)])
def test_backward_hooks_see_and_replace_gradients(tracked):
    def run(lib):
        module, seen = two_ways(lib), []
        x, y = (numbers(lib, 3, seed=n).detach().requires_grad_(on) for n, on in enumerate(tracked))
        shift = numbers(lib, 3)

        def hook(module, grad_input, grad_output):
            seen.append((grad_input, grad_output))
            return tuple(g if g is None else g * 3 for g in grad_input)

        module.register_full_backward_pre_hook(lambda m, grads: (grads[0] + 1, *grads[1:]))
        module.register_full_backward_hook(hook)
        first, _, last = module(x, 2, y, shift=shift)
        (first.square() + last).sum().backward()
        return seen, x.grad, y.grad, shift.grad

    expect_same(run)


@pytest.mark.parametrize("register", ["register_forward_pre_hook", "register_full_backward_hook"])
def test_fused_layers_do_not_skip_a_hook(register):
    first, second = (nn.SparseLinear(64, 64, sparsity=0.9) for _ in range(2))
    model, calls = nn.Sequential(first, nn.ReLU(), second), []
    getattr(model[1], register)(lambda *given: calls.append(given))
    model(sg.randn(32, 64)).sum().backward()
    assert len(calls) == 1


def test_forward_hooks_of_an_older_pickle_still_run():
    module = nn.Tanh.__new__(nn.Tanh)
    module.__setstate__(vars(nn.Tanh()) | {"_forward_hooks": [lambda m, args, out: out + 1]})
    assert module(sg.zeros(())) == 1


@pytest.mark.parametrize("dim", [0, 1, 2, None, -1])
def test_weight_norm(dim):
    def run(lib):
        layer, x = filled(lib, lib.nn.Conv1d(2, 3, 2)), numbers(lib, 1, 2, 5)
        before = layer(x)
        lib.nn.utils.parametrizations.weight_norm(layer, dim=dim)
        seen = [before, layer(x), filled(lib, layer)(x)]
        seen += lib.autograd.grad(layer(x).sin().sum(), list(layer.parameters()))
        layer.weight = numbers(lib, 3, 2, 2, seed=9).detach()
        seen += [copy.deepcopy(layer)(x), *layer.state_dict().values()]
        lib.nn.utils.parametrize.remove_parametrizations(layer, "weight")
        return seen, list(layer.parameters())

    expect_same(run)


@pytest.mark.parametrize("layout", [sg.sparse_csr, sg.sparse_coo, sg.sparse_csc])
def test_weight_norm_keeps_a_sparse_weight_sparse(layout):
    weight = sg.tensor([[3.0, 0, 4], [0, 0, 0]]).to_sparse(layout=layout)
    layer = nn.utils.parametrizations.weight_norm(nn.SparseLinear.from_weight(weight))
    layer = pickle.loads(pickle.dumps(layer))
    g, v = layer.parameters()
    layer(sg.ones(3)).sum().backward()
    assert sg.allclose(layer.weight, weight) and layer.weight.layout == v.grad.layout == layout
    assert g.grad.flatten().tolist() == pytest.approx([1.4, 0])
    assert v.grad.values().tolist() == pytest.approx([0.16, -0.12], abs=1e-6)


def test_sparsify_prunes_a_normalised_weight():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))
    sg.sparsity.sparsify(layer, 0.75)
    assert layer.weight.nnz == 16


def test_parametrizations_of_ones_own():
    def run(lib):
        class Symmetric(lib.nn.Module):
            def forward(self, x):
                return x + x.t()

        tools, layer = lib.nn.utils.parametrize, filled(lib, lib.nn.Linear(3, 3))
        weight = layer.weight
        for step in Symmetric(), lib.nn.Tanh():
            tools.register_parametrization(layer, "weight", step)
        assert layer.parametrizations.weight.original is weight and tools.is_parametrized(layer)
        computed = layer.weight
        gradient = lib.autograd.grad(computed.sum(), weight)
        tools.remove_parametrizations(layer, "weight", leave_parametrized=False)
        return computed, gradient, layer.weight, tools.is_parametrized(layer, "weight")

    expect_same(run)


@pytest.mark.parametrize("options", [(), (True, -1.5), (False, 2, "left")])
def test_pad_sequence(options):
    def run(lib):
        x = numbers(lib, 6, 2)
        pad = lib.nn.utils.rnn.pad_sequence
        batch = pad([x[:2], x[:0], x[2:]], *options)
        return batch, lib.autograd.grad(batch.sin().sum(), x)

    expect_same(run)


def test_a_vector_holds_the_stored_values(matrix):
    parameters = [nn.Parameter(matrix), nn.Parameter(numbers(sg, 2, 3).t())]
    vector = nn.utils.parameters_to_vector(parameters)
    assert vector.tolist() == [1, 2, 0, *parameters[1].flatten().tolist()]
    nn.utils.vector_to_parameters(sg.arange(9.0).double(), parameters)
    assert nn.utils.parameters_to_vector(parameters).tolist() == list(range(9))
    with pytest.raises(sg.ShapeError, match="store 9 values"):
        nn.utils.vector_to_parameters(vector[1:], parameters)


def test_retained_gradients_add_up_after_hooks_and_follow_writes():
    def run(lib):
        x = numbers(lib, 4)
        y, written, base = x * 2, x * 3, x * 4
        view = base[:2]
        for each in y, written, view, x:
            each.retain_grad()
        y.register_hook(lambda grad: grad * 10)
        written.mul_(5)
        base.mul_(2)
        loss = (y * written).sum() + view.square().sum()
        loss.backward(retain_graph=True)
        loss.backward(retain_graph=True)
        seen = [each.grad.clone() for each in (x, y, written, view)]
        y.grad = None
        loss.backward(create_graph=True)
        return seen, y.grad, lib.autograd.grad(y.grad.sum(), x), y.retains_grad, x.retains_grad

    expect_same(run)


def test_a_retained_gradient_looks_like_its_tensor(matrix):
    padded = sg.masked.pad_sequence([numbers(sg, 2, 3), numbers(sg, 1, 3)])
    for y in matrix.requires_grad_() * 2, padded * 2:
        y.retain_grad()
        for _ in range(2):
            y.square().sum().backward(retain_graph=True)
        assert (y.grad.layout, y.grad.is_masked) == (y.layout, y.is_masked)
        assert sg.allclose(y.grad, 4 * y)


def test_a_recorded_retained_gradient_is_freed():
    def hook(grad):
        return None

    y, alive = numbers(sg, 2).exp(), weakref.ref(hook)
    y.register_hook(hook)
    y.retain_grad()
    y.square().sum().backward(create_graph=True, inputs=y)
    del y, hook
    gc.collect()
    assert alive() is None


def test_backward_reaches_the_given_inputs_alone():
    def run(lib):
        x, w, unused = (numbers(lib, 3, seed=n) for n in range(3))
        y = x * 2
        (y * w).sum().backward(inputs=[w, y, unused], retain_graph=True)
        lib.autograd.backward((y * w).sum(), inputs=w)
        return x.grad, w.grad, y.grad, unused.grad

    expect_same(run)
    with pytest.raises(sg.Error, match="empty"):
        numbers(sg).backward(inputs=[])


def test_grad_fn_leads_to_the_leaves():
    x = numbers(sg, 2)
    y = x.exp()
    assert x.grad_fn is None and y.detach().grad_fn is None and y.grad_fn.name() == "exp"
    (first, _), (second, _) = (y * x.detach()).grad_fn.next_functions
    assert first == y.grad_fn and second is None and first.next_functions[0][0].next_functions == ()


def test_inference_mode_records_nothing():
    def run(lib):
        x = numbers(lib, 2)
        with lib.inference_mode():
            seen = [(x * 2).requires_grad, lib.is_grad_enabled()]
            with lib.inference_mode(False):
                seen.append((x * 2).requires_grad)
        return seen, lib.inference_mode(lambda: x * 2)().requires_grad, lib.is_grad_enabled()

    expect_same(run)
