"""Growth follows the gradient that `grad` stands for, on the weights that are trained."""

import pickle

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn, sparsity
from sievegrad.nn import functional

LAYOUTS = {
    "coo": lambda x: sparsity.prune(x, 0.5, layout=sg.sparse_coo),
    "csr": lambda x: sparsity.prune(x, 0.5),
    "csc": lambda x: sparsity.prune(x, 0.5, layout=sg.sparse_csc),
    "bsr": lambda x: sparsity.prune(x, 0.5, layout=sg.sparse_bsr, blocksize=(2, 2)),
    "bsc": lambda x: sparsity.prune(x, 0.5, layout=sg.sparse_bsc, blocksize=(2, 2)),
    "wide": lambda x: sparsity.prune(x, 0.5, layout=sg.sparse_bsr, blocksize=(8, 8)),
    "2:4": lambda x: sparsity.prune(x, 0.5, layout=sg.sparse_semi_structured),
}


def gradient_penalty(w, x):
    x = x.detach().requires_grad_()
    (slope,) = sg.autograd.grad(functional.linear(x, w).sin().sum(), x, create_graph=True)
    return slope.square()


def penalty_on_scale(w, x):
    scale = sg.ones(16, 1, requires_grad=True)
    y = functional.linear(x, w * scale).sin().sum()
    return y + sg.autograd.grad(y, scale, create_graph=True)[0].square()


def unit_lines(w, dim):
    """In the dense twin, the lines of zeros are given no gradient by hand."""
    unit = functional.normalize(w, dim=dim)
    return unit if w.is_sparse else unit * (w.norm(dim=dim, keepdim=True) > 0)


def masked_input(w, x):
    return functional.linear(sg.masked.as_masked_tensor(x, x > -1), w).to_tensor(0)


def function_named(name, gives_gradient):
    """The sum of a sparse tensor, as a user's Function."""

    def forward(ctx, w):
        ctx.save_for_backward(w)
        return w.sum()

    def backward(ctx, grad):
        return sg.ones_like(ctx.saved_tensors[0]) * grad if gives_gradient else None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (sg.autograd.Function,), methods).apply


FOLLOWED = {
    "right factor": lambda w, x: x @ w,
    "transposed": lambda w, x: x @ w.t(),
    "transposed on the left": lambda w, x: w.t() @ x.t(),
    "transposed twice": lambda w, x: w.t().t() @ x.t(),
    "linear of the transpose": lambda w, x: functional.linear(x, w.t()),
    "vector": lambda w, x: w @ x[0],
    "batch": lambda w, x: w @ x.t().reshape(2, 16, 2),
    "addmm": lambda w, x: sg.addmm(x.t(), w, x.t(), alpha=3),
    "cast": lambda w, x: w.float() @ x.t().float(),
    "scaled": lambda w, x: (w * 2) @ x.t(),
    "scaled rows": lambda w, x: x @ (x[0, :, None] * w).t(),
    "divided columns": lambda w, x: functional.linear(x, w / (x[0].abs() + 0.1)),
    "scaled transpose": lambda w, x: (w.t() * x[1]).t() @ x.t(),
    "over its norm": lambda w, x: functional.linear(x, 9 * w / w.norm()),
    "unit rows": lambda w, x: functional.linear(x, unit_lines(w, 1)),
    "unit columns": lambda w, x: x @ unit_lines(w, 0),
    "negated": lambda w, x: -w @ x.t(),
    "some rows frozen": lambda w, x: (w[:8].detach() @ x.t()) * (w[8:] @ x.t()),
    "some rows": lambda w, x: w[3:11] @ x.t(),
    "repeated rows": lambda w, x: w[[5, 0, 5]] @ x.t(),
    "halves": lambda w, x: sum((3 * half).t() @ x[:, :8].t() for half in w.chunk(2)),
    "some scaled columns": lambda w, x: (w * x[0])[:, ::2] @ x[:, :8].t(),
    "squares of some rows": lambda w, x: w[:8].square().sum(),
    "masked input": masked_input,
    "gradient penalty": gradient_penalty,
    "squares": lambda w, x: w.square().sum(),
    "scaled squares": lambda w, x: (0.1 * w * w).sum(),
    "magnitudes": lambda w, x: w.abs().sum(),
    "norm": lambda w, x: w.norm(),
    "function without a gradient": lambda w, x: function_named("count", False)(w),
}
REFUSED = {
    "scaled entry by entry": lambda w, x: (w * sg.randn(16, 16)) @ x.t(),
    "scaled by its sum": lambda w, x: (w / w.sum()) @ x.t(),
    "scaled and summed": lambda w, x: (w * 2).sum(),
    "penalty on a scale's slope": penalty_on_scale,
    "other values": lambda w, x: w.with_values(w.values().flip(0)) @ x.t(),
    "made dense": lambda w, x: w.to_dense() @ x.t(),
    "sum": lambda w, x: w.sum(),
    "sparse factor": lambda w, x: (x.to_sparse_csr() @ w).sum(),
    "function named like a penalty": lambda w, x: function_named("abs", True)(w),
}


def expect_largest(recorder, weight, gradient):
    block = weight.blocksize or (1,) * weight.ndim
    scores = np.where(
        sg.ones_like(weight).to_dense().cpu().numpy(), -1, abs(gradient.cpu().numpy())
    )
    if weight.blocksize:
        scores = scores.reshape(-1, block[0], scores.shape[1] // block[1], block[1]).sum((1, 3))
    if weight.layout == sg.sparse_semi_structured:
        for position in range(0, weight.nnz, 18):
            drop = sg.tensor([position], device=weight.device)
            (row,), (column,) = sparsity.top_replacements(recorder, drop).tolist()
            assert scores[row, column] == scores[row, column // 4 * 4 :][:4].max()
        return
    count = int((scores >= 0).sum()) // 2
    found = sparsity.top_unstored_gradients(recorder, count).cpu().numpy()
    assert sorted(scores[tuple(found)]) == sorted(scores.ravel())[-count:]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("use", FOLLOWED)
def test_every_use_counts_as_in_the_dense_twin(use, layout, device):
    weight = LAYOUTS[layout](sg.randn(16, 16, device=device).double()).requires_grad_()
    twin = weight.detach().to_dense().requires_grad_()
    x, y, z = sg.randn(3, 4, 16, device=device).double()
    recorder = sparsity.GradientRecorder(weight)
    for w in weight, twin:
        (functional.linear(x, w).sin().sum() + FOLLOWED[use](w, y).sin().sum()).backward()
        functional.linear(z, w).cos().sum().backward()
    expect_largest(recorder, weight, twin.grad)


def test_a_convolution_counts_each_use_and_its_gradient_penalty():
    weight = sparsity.prune(sg.randn(3, 2, 3, 3).double(), 0.5).requires_grad_()
    twin = weight.detach().to_dense().requires_grad_()
    x = sg.randn(2, 2, 5, 5).double().requires_grad_()
    recorder = sparsity.GradientRecorder(weight)
    for w in weight, twin:
        (slope,) = sg.autograd.grad(functional.conv2d(x, w).sin().sum(), x, create_graph=True)
        (slope.square().sum() + functional.conv2d(x, w, stride=2).sum()).backward()
        scales = sg.tensor([0.5, -4, 2]).double().view(3, 1, 1, 1)
        functional.conv2d(x, w * scales / 2).sin().sum().backward()
    expect_largest(recorder, weight, twin.grad)


@pytest.mark.parametrize("layout", ["coo", "csr", "bsr"])
@pytest.mark.parametrize("use", REFUSED)
def test_a_use_that_cannot_be_followed_is_refused_before_any_weight_changes(use, layout):
    model = nn.Sequential(*(nn.Linear.from_weight(LAYOUTS[layout](w)) for w in sg.randn(2, 16, 16)))
    rigl = sparsity.RigL(model, sg.optim.SGD(model.parameters()), interval=1)
    before, x = model[0].weight.detach().to_dense(), sg.randn(4, 16)
    (model(x).sum() + REFUSED[use](model[1].weight, x).sum()).backward()
    with pytest.raises(sg.AutogradError, match=r"parameter 1.*gradient"):
        rigl.step()
    assert model[0].weight.to_dense().equal(before)


@pytest.mark.parametrize("way", ["hook", "hook on a scaled weight", "write"])
@pytest.mark.parametrize("freezes", [True, False])
def test_freezing_a_part_of_the_gradient_is_refused_and_clipping_is_not(way, freezes):
    weight = sparsity.prune(sg.randn(4, 4), 0.25).requires_grad_()
    recorder, keep = sparsity.GradientRecorder(weight), sg.tensor([[1.0], [1], [0], [0]])
    scaled = weight * 2
    if way != "write":
        hooked = weight if way == "hook" else scaled
        hooked.register_hook(lambda grad: grad * keep if freezes else grad.clamp(-0.5, 0.5))
    functional.linear(sg.randn(5, 4), scaled).sin().sum().backward()
    if way == "write":
        weight.grad.mul_(keep) if freezes else weight.grad.clamp_(-0.5, 0.5)
    if freezes:
        with pytest.raises(sg.AutogradError, match="partly zeroed"):
            sparsity.top_unstored_gradients(recorder, 1)
    else:
        assert sparsity.top_unstored_gradients(recorder, 1).shape == (2, 1)


def test_an_empty_row_can_grow_under_weight_norm():
    layer = nn.SparseLinear.from_weight(sg.tensor([[3.0, 4], [0, 0]]).to_sparse_csr())
    nn.utils.parametrizations.weight_norm(layer)
    assert layer.weight.to_dense().allclose(sg.tensor([[3.0, 4], [0, 0]]))
    recorder = sparsity.GradientRecorder(layer.parametrizations.weight.original1)
    layer(sg.tensor([[0.0, 1]])).sum().backward()
    assert sparsity.top_unstored_gradients(recorder, 1).tolist() == [[1], [1]]


class Run:
    """One update drops column 1, and grows column 2 or 3."""

    def __init__(self, interval=1):
        self.layer = nn.SparseLinear.from_weight(sg.tensor([[1.0, 0.001, 0, 0]]).to_sparse_csr())
        self.weight = self.layer.weight
        self.optimizer = sg.optim.SGD(self.layer.parameters(), lr=0)
        self.rigl = sparsity.RigL(self.layer, self.optimizer, interval=interval, drop_fraction=0.5)

    def loss(self, *x):
        return self.layer(sg.tensor([x], dtype=sg.float32)).sum()

    def grown(self):
        self.optimizer.step()
        self.rigl.step()
        return self.weight.col_indices().tolist()[1]


CLEARINGS = {
    "optimizer": lambda run: run.optimizer.zero_grad(),
    "module": lambda run: run.layer.zero_grad(),
    "to zero": lambda run: run.optimizer.zero_grad(set_to_none=False),
    "None": lambda run: setattr(run.weight, "grad", None),
    "zeros": lambda run: setattr(run.weight, "grad", sg.zeros_like(run.weight)),
    "zero_": lambda run: run.weight.grad.zero_(),
    "values": lambda run: run.weight.grad.values().zero_(),
    "times zero": lambda run: run.weight.grad.data.mul_(0),
}


@pytest.mark.parametrize("stored", [0, 1])
@pytest.mark.parametrize("clearing", CLEARINGS)
def test_any_way_of_clearing_forgets(clearing, stored):
    run = Run()
    run.loss(stored, 0, 0, 100).backward()
    CLEARINGS[clearing](run)
    assert run.grown() == 1
    run.loss(stored, 0, 0, 100).backward()
    CLEARINGS[clearing](run)
    run.loss(0, 0, 1, 0).backward()
    assert run.grown() == 2


@pytest.mark.parametrize("clearing", ["optimizer", "module", "to zero", "None"])
def test_clearing_frees_the_record(clearing):
    run, x = Run(), sg.ones(10_000, 4)
    before = sg.memory_stats()["allocated"]
    run.layer(x).sum().backward()
    assert sg.memory_stats()["allocated"] - before >= x.nbytes
    CLEARINGS[clearing](run)
    assert sg.memory_stats()["allocated"] - before < x.nbytes / 10


@pytest.mark.parametrize("clearing", ["optimizer", "to zero", "zero_"])
def test_rewiring_may_follow_the_zero_grad_after_a_step(clearing):
    run = Run()
    for x in (1, 0, 0, 100), (1, 0, 1, 0):
        run.loss(*x).backward()
        run.optimizer.step()
        CLEARINGS[clearing](run)
    assert run.rigl.step() and run.weight.col_indices().tolist() == [0, 2]


def test_passes_that_do_not_add_to_grad_do_not_count():
    run = Run()
    sg.autograd.grad(run.loss(0, 0, 0, 100), run.weight)
    inner, loss = run.loss(0, 0, 0, 100), run.loss(0, 0, 1, 0) * 1
    loss.register_hook(lambda _: sg.autograd.grad(inner, run.weight) and None)
    loss.backward()
    assert run.grown() == 2


def test_scaling_grad_scales_the_record():
    run = Run()
    run.loss(1, 0, 0, 100).backward()
    run.weight.grad = run.weight.grad / 10
    run.weight.grad *= 0.01
    run.loss(1, 0, 1, 0).backward()
    assert run.grown() == 2


@pytest.mark.parametrize("stored", [0, 5])
@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clipping_keeps_the_record(clip, stored):
    run = Run()
    run.loss(stored, stored / 10, 0, 1).backward()
    clip(run.layer.parameters(), 1)
    assert run.grown() == 3


def test_a_gradient_from_elsewhere_is_refused():
    assigned, uncleared = Run(), Run(interval=2)
    assigned.loss(1, 0, 0, 1).backward()
    (assigned.weight.grad,) = sg.autograd.grad(assigned.loss(0, 1, 1, 0), assigned.weight)
    uncleared.loss(1, 0, 0, 100).backward()
    uncleared.grown()
    uncleared.loss(0, 0, 1, 0).backward()
    for run in assigned, uncleared:
        with pytest.raises(sg.AutogradError, match="gradient is unknown"):
            run.grown()


def test_recording_follows_a_model_that_is_loaded_or_converted_afterwards():
    run = Run()
    run.layer.load_state_dict(Run().layer.state_dict())
    run.layer.double().float()
    run.loss(0, 0, 0, 1).backward()
    assert run.grown() == 3


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "rule, options",
    [
        (sparsity.SET, {}),
        (sparsity.RigL, {}),
        (sparsity.GradualPruning, {"end_step": 1, "distribution": "global"}),
    ],
)
def test_a_layer_that_is_not_trained_is_left_alone(rule, options, frozen):
    model = nn.Sequential(*(nn.SparseLinear(10, 10, sparsity=0.5) for _ in range(2)))
    optimizer = sg.optim.SGD((model if frozen else model[1]).parameters(), lr=0)
    schedule = rule(model, optimizer, interval=1, **options)
    model[0].requires_grad_(not frozen)
    model, optimizer, schedule = pickle.loads(pickle.dumps((model, optimizer, schedule)))
    before = [layer.weight.detach().to_dense() for layer in model]
    model(sg.randn(4, 10)).sum().backward()
    optimizer.step()
    assert schedule.step()
    kept = [layer.weight.to_dense().equal(old) for layer, old in zip(model, before, strict=True)]
    assert kept == [True, False]
    assert model[1].weight.nnz == (10 if rule is sparsity.GradualPruning else 50)


def test_an_optimizer_that_holds_no_sparse_weight_is_refused():
    layer = nn.SparseLinear(4, 4, sparsity=0.5)
    with pytest.raises(sg.Error, match="optimizer holds none"):
        sparsity.SET(layer, sg.optim.SGD([layer.bias]))


def test_a_recorder_keeps_the_passes_after_it_was_made():
    run = Run(interval=9)
    run.loss(1, 0, 0, 100).backward()
    recorder = sparsity.GradientRecorder(run.weight)
    run.loss(1, 0, 1, 0).backward()
    assert sparsity.top_unstored_gradients(recorder, 1).tolist() == [[0], [2]]
