"""Each case is one function, run by both libraries, whose values and gradients must agree."""

import itertools

import numpy as np
import pytest
import torch

import sievegrad as sg

INDEX = [[2, 0, 2, 1], [0, 0, 1, 2]]


def flat(results):
    if isinstance(results, tuple | list):
        return [x for result in results for x in flat(result)]
    return [results]


def outcome(library, device, case, arrays, layout=None):
    inputs = [library.tensor(a, device=device) for a in arrays]
    if layout is not None:
        inputs[-1] = inputs[-1].to_sparse(layout=layout)
    inputs = [x.requires_grad_() for x in inputs]
    results = flat(case(Kit(library, device), *inputs))
    tracked = [y.to_dense() for y in results if y.requires_grad]
    if tracked:
        seeds = [
            library.arange(y.numel(), device=device).reshape(y.shape) % 3 - 0.5 for y in tracked
        ]
        sum((y * seed).sum() for y, seed in zip(tracked, seeds, strict=True)).backward()
    grads = [x.grad if x.grad is not None else library.zeros_like(x) for x in inputs]
    return [x.detach().to_dense().cpu().numpy() for x in results + grads]


class Kit:
    """A library's names, those of its nn.functional, and `t` for tensors on the device."""

    def __init__(self, library, device):
        self.library, self.F = library, library.nn.functional
        self.t = lambda data: library.tensor(data, device=device)

    def __getattr__(self, name):
        return getattr(self.library, name)


def expect_agreement(case, shapes, device, layout=None):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape) for shape in shapes]
    if layout is not None:
        arrays[-1] *= random.random(shapes[-1]) < 0.4
    ours = outcome(sg, device, case, arrays, layout)
    theirs = outcome(torch, "cpu", case, arrays)
    if layout is not None:
        theirs[-1] = theirs[-1] * (arrays[-1] != 0)
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10, rtol=1e-9, strict=True)


def assigned(x, key, value):
    y = x.clone()
    y[key] = value
    return y


def special(k, x):
    return x + k.t([0, np.nan, np.inf, -np.inf, 0])


CASES = {
    "gather": (lambda k, x: [x.gather(d, k.t(INDEX)) for d in (0, -1)], (3, 4)),
    "scatter": (lambda k, x, s: x.scatter(1, k.t([[2, 0], [1, 3]]), s), (3, 4), (2, 2)),
    "scatter number": (lambda k, x: x.scatter(0, k.t(INDEX), 2.0), (3, 4)),
    "scatter_add": (lambda k, x, s: x.scatter_add(0, k.t(INDEX), s), (3, 4), (2, 4)),
    "scatter_add_ rows": (
        lambda k, x, s: x.clone().scatter_add_(1, k.t([1, 1, 0])[:, None].expand(2, 3, 4), s),
        (2, 5, 4),
        (2, 3, 4),
    ),
    "index_add": (lambda k, x, s: x.index_add(1, k.t([3, 3]), s, alpha=-2), (3, 4), (3, 2)),
    "mask": (
        lambda k, x: [x[x > 0], x[x[:, :, 0] > 0], x[:, x[0] > 0], x[..., x[0, 0] > 0]],
        (2, 3, 4),
    ),
    "arrays": (
        lambda k, x: [
            x[k.t([0, -1]), k.t([[2], [1]])],
            x[:, [0, 2], [1, -1]],
            x[k.t([1, 0]), :, k.t([3, 3])],
            x[1, None, [2, 2]],
            x[[0, 1], [0, 1], [3, 0]],
            x[k.t([True, False]), 1:, k.t([1, 2])],
            x[range(2), ..., None, k.t([1, 2])],
        ],
        (2, 3, 4),
    ),
    "assignment": (
        lambda k, x, v: [
            assigned(x, x > 0, 0),
            assigned(x, (slice(1, None), k.t([3, 0])), v),
            assigned(x, (k.t([0, 2]), k.t([1, 1])), v),
            assigned(x, (None, 0, slice(2)), v),
            assigned(x.detach(), (slice(None), [3, 0]), v.detach()),
            assigned(x.detach(), ([2, 0], slice(2)), v.detach()),
            assigned(x.detach(), k.t([True, False, True]), 7),
            x.index_put((k.t([0, 0]), k.t([1, 1])), v, accumulate=True),
            x.detach().clone().index_put_((k.t([0, 0]), k.t([1, 1])), v.detach(), True),
        ],
        (3, 4),
        (2,),
    ),
    "sort": (
        lambda k, x: [x.sort(0), x.sort(descending=True), x[0].sort(), x.float().argsort(1)],
        (4, 5),
    ),
    "sort ties": (
        lambda k, x: [special(k, x).round().sort(stable=True, descending=d) for d in (False, True)],
        (3, 5),
    ),
    "topk": (
        lambda k, x: [x.topk(2), x.topk(3, 0, largest=False), x[1].topk(2), x.topk(0)],
        (4, 5),
    ),
    "nonzero": (lambda k, x: [x.relu().nonzero(), (x > 0).nonzero(as_tuple=True)], (3, 2, 4)),
    "unique": (
        lambda k, x: [
            x.detach().round().unique(return_inverse=True, return_counts=True),
            k.unique((x > 0).long(), return_inverse=True, return_counts=True, dim=1),
        ],
        (2, 9),
    ),
    "bincount": (
        lambda k, w: [k.t([3, 0, 3]).bincount(minlength=6), k.t([3, 0, 3]).bincount(w.detach())],
        (3,),
    ),
    "searchsorted": (
        lambda k, x, v: [
            k.searchsorted(a.round().sort().values, v.round(), right=right)
            for a in (x, x[0])
            for right in (False, True)
        ],
        (2, 7),
        (2, 5),
    ),
    "repeat_interleave": (
        lambda k, x: [
            x.repeat_interleave(2),
            x.repeat_interleave(k.t([2, 0, 1]), 1),
            k.repeat_interleave(k.t([1, 0, 2])),
        ],
        (2, 3),
    ),
    "cumsum": (lambda k, x: x.cumsum(0), (4, 3)),
    "pieces": (
        lambda k, x: [x.split(2), x.split([1, 0, 2], 1), x.chunk(3), x.unbind(-1), x.flip(0, 1)],
        (5, 3),
    ),
    "one_hot": (lambda k, x: k.F.one_hot(x.argmax(-1), 4), (2, 3, 4)),
    "nan_to_num": (
        lambda k, x: [
            (y := special(k, x)).nan_to_num(1, 2),
            y.isnan(),
            y.isinf(),
            y.detach().float().nan_to_num(),
        ],
        (5,),
    ),
    "einsum": (
        lambda k, a, b, c: [
            k.einsum("bij,jk->bik", a, b),
            k.einsum("...ij,jk,kk", a, b, c),
            k.einsum("ii", c),
            k.einsum("ii->i", c),
            k.einsum("b...,b...->...b", [a, a[:, :1]]),
            k.einsum("i, j -> j i", b[0], c[0]),
            k.einsum("Aij,jk,kl,ml->mA", a, b, c, b),
            k.einsum("...->", a),
        ],
        (2, 3, 4),
        (4, 5),
        (5, 5),
    ),
    "det": (
        lambda k, a: [k.linalg.det(a), k.linalg.det(a[0, :1, :1]), k.linalg.det(a[:, :0, :0])],
        (6, 4, 4),
    ),
    "inv": (lambda k, a: k.linalg.inv(a), (2, 3, 3, 3)),
    "solve": (
        lambda k, a, b: [k.linalg.solve(a, b), k.linalg.solve(a, b[..., 0])],
        (5, 3, 3),
        (5, 3, 2),
    ),
    "jacobian": (
        lambda k, a, b: k.autograd.functional.jacobian(lambda x, y: (x @ y, x.sin()), (a, b), True),
        (2, 3),
        (3,),
    ),
    "hvp": (
        lambda k, a, v: k.autograd.functional.hvp(lambda x: (x @ x.sin()).sum() ** 2, a, v, True),
        (3, 3),
        (3, 3),
    ),
    "pad": (
        lambda k, x: (
            [k.F.pad(x, (1, 2, -1, 3), value=0.5), k.F.pad(x, (2, -1), "reflect")]
            + [k.F.pad(x, (2, 1, 0, 2), mode) for mode in ("reflect", "replicate", "circular")]
        ),
        (2, 3, 4),
    ),
    "pad circular cut": (lambda k, x: k.F.pad(x, (-1, 2), "circular"), (1, 2, 5)),
    "repeat": (lambda k, x: [x.repeat(2, 1), x.repeat((2, 1, 3)), x[:1].repeat(3, 0)], (3, 4)),
    "roll": (lambda k, x: [x.roll(5), k.roll(x, (-1, 9), (0, 1)), x.roll(0, -1)], (3, 4)),
    "unbind columns": (lambda k, x: [*x.unbind(1), *x.unbind(0), *x[:0].chunk(3)], (3, 4)),
    "spellings": (
        lambda k, x: [
            k.where(x > 0),
            (x[0] > 0).nonzero().view(-1),
            x.relu().count_nonzero(1),
            k.bucketize(x, k.t([-1.0, 0.5]).double()),
            x.clone().scatter_(0, k.t(INDEX), value=2.0),
            k.det(k.inverse(x[:, :3])),
        ],
        (3, 4),
    ),
    "integer sums": (
        lambda k, x: [
            k.einsum("ij->i", x > 0),
            k.bincount(k.t([0] * 300), k.t([1] * 300).to(k.uint8)),
            k.bincount(k.t([0, 0, 1]), k.t([True, True, False])),
        ],
        (3, 4),
    ),
    "long rows": (
        lambda k, x: [x.topk(5), x.topk(3, largest=False), x.t().round().sort(dim=0, stable=True)],
        (3, 300),
    ),
    "det with singular items": (
        lambda k, a: k.linalg.det(a * k.t([[[1], [1], [1]], [[1], [0], [1]]] * 2)),
        (4, 3, 3),
    ),
    "long windows": (
        lambda k, x: [
            k.F.avg_pool1d(x, 45, 1, 20),
            k.F.max_pool1d(x.round() + x - x.detach(), 37, 1, 9),
            k.F.max_pool1d(x, 40, 1, dilation=2),
            k.F.adaptive_avg_pool1d(x[..., :3], 40),
        ],
        (1, 2, 170),
    ),
    "max_pool": (
        lambda k, x: [
            k.F.max_pool2d(x, 2),
            k.F.max_pool2d(x.round() + x - x.detach(), (3, 2), 2, 1, ceil_mode=True),
            k.F.max_pool2d(x[0], 2, 1, dilation=(2, 3)),
            k.F.max_pool1d(x[0], 3, 2, 1),
            k.F.adaptive_max_pool2d(x, (4, 3)),
            k.F.adaptive_max_pool1d(x[0], 3),
        ],
        (2, 3, 6, 7),
    ),
    "avg_pool": (
        lambda k, x: (
            [
                k.F.avg_pool2d(x, 3, 2, 1, *flags)
                for flags in itertools.product([False, True], repeat=2)
            ]
            + [
                k.F.avg_pool1d(x[0], 2),
                k.F.adaptive_avg_pool2d(x, 1),
                k.F.adaptive_avg_pool2d(x, (4, 9)),
                k.F.adaptive_avg_pool1d(x[0], 2),
            ]
        ),
        (2, 3, 6, 7),
    ),
    "batch_norm": (
        lambda k, x, w, b: [
            k.F.batch_norm(x, mean := b.detach().clone(), var := w.detach().abs(), w, b, True, 0.3),
            mean,
            var,
            k.F.batch_norm(x, mean.clone(), var.clone(), w, b),
            k.F.batch_norm(x[:, :, 0, 0], None, None, training=True),
        ],
        (4, 3, 5, 2),
        (3,),
        (3,),
    ),
    "layer_norm": (
        lambda k, x, w, b: k.F.layer_norm(x, (2, 19), w, b),
        (70, 2, 19),
        (2, 19),
        (2, 19),
    ),
}
for reduce, own in itertools.product(["sum", "prod", "mean", "amax", "amin"], [True, False]):
    CASES[f"scatter_reduce {reduce} {own}"] = (
        lambda k, x, s, reduce=reduce, own=own: [
            x.scatter_reduce(0, index, s, reduce, include_self=own)
            for index in (k.t(INDEX), k.t([[1], [1]]).expand(2, 4))
        ],
        (4, 4),
        (2, 4),
    )
for how in "mean", "sum", "none":
    CASES[f"class losses {how}"] = (
        lambda k, x, how=how: [
            loss
            for w in (None, x.detach()[0, :, 0].abs())
            for loss in (
                k.F.nll_loss(x, k.t(INDEX), w, ignore_index=1, reduction=how),
                k.F.cross_entropy(
                    x, k.t(INDEX), w, ignore_index=0, reduction=how, label_smoothing=0.2
                ),
                k.F.cross_entropy(x[..., 0], k.t([-100, 2]), w, reduction=how),
                k.F.cross_entropy(x, x.flip(0).softmax(1), w, reduction=how, label_smoothing=0.2),
            )
        ],
        (2, 3, 4),
    )


@pytest.mark.parametrize("name", CASES)
def test_operation_agrees(name, device):
    case, *shapes = CASES[name]
    expect_agreement(case, shapes, device)


@pytest.mark.parametrize("layout", [sg.sparse_coo, sg.sparse_csr, sg.sparse_csc])
@pytest.mark.parametrize(
    "name", ["gather", "arrays", "repeat_interleave", "pieces", "repeat", "roll", "unbind columns"]
)
def test_operation_agrees_on_sparse_input(name, layout, device):
    case, *shapes = CASES[name]
    expect_agreement(case, shapes, device, layout)


@pytest.mark.parametrize("layout", [None, sg.sparse_coo, sg.sparse_csc])
@pytest.mark.parametrize("seed", range(25))
def test_convolution_agrees(seed, layout, device):
    random = np.random.default_rng(seed)
    sides, groups = 1 + seed % 2, int(random.integers(1, 4))
    stride, dilation, kernel, padding = random.integers(1, 4, (4, sides)).tolist()
    padding = [p - 1 for p in padding]
    if seed % 5 == 0:
        stride, padding, kernel = 1, "same", [3] * sides
    batch = [[], [1], [3], [37]][seed // 2 % 4]
    channels, outputs = (random.integers(1, 7, 2) * groups).tolist()
    shapes = (
        (*batch, channels, *random.integers(7, 12, sides)),
        (outputs,),
        (outputs, channels // groups, *kernel),
    )

    def case(k, x, bias, weight):
        convolve = k.F.conv1d if sides == 1 else k.F.conv2d
        settings = stride, padding, dilation, groups
        operands = (x, weight), (x.detach(), weight), (x, weight.detach())
        return [convolve(*pair, bias, *settings) for pair in operands]

    expect_agreement(case, shapes, device, layout)


def twins(kind, *arguments, sparsity, device, **settings):
    """Our module, and PyTorch's with the same weights made dense."""
    ours = getattr(sg.nn, kind)(*arguments, **settings, dtype=sg.float64, device=device)
    for parameter in ours.parameters():
        sg.nn.init.normal_(parameter, std=0.5)
    if sparsity:
        sg.sparsity.sparsify(ours, sparsity)
    theirs = getattr(torch.nn, kind)(*arguments, **settings, dtype=torch.float64)
    theirs.load_state_dict({k: v.to_dense().cpu().to_torch() for k, v in ours.state_dict().items()})
    return {sg: ours, torch: theirs}


def expect_twins_agree(pair, case, shapes, device):
    expect_agreement(lambda k, *xs: case(k, pair[k.library], *xs), shapes, device)
    theirs = dict(pair[torch].named_parameters())
    for name, ours in pair[sg].named_parameters():
        stored = sg.ones_like(ours).to_dense().cpu().numpy()
        np.testing.assert_allclose(
            ours.grad.to_dense().cpu().numpy(), theirs[name].grad.numpy() * stored, atol=1e-9
        )
    for ours, buffer in zip(pair[sg].buffers(), pair[torch].buffers(), strict=True):
        np.testing.assert_allclose(ours.cpu().numpy(), buffer.numpy())


def window(k, length, name="attn_mask"):
    seen = sg.nn.attention.sliding_window_mask(length, 3)
    if k.library is sg:
        return {"attend": seen.to(k.t(0).device)}
    return {name: ~seen.to_dense().to_torch()}


@pytest.mark.parametrize("sparsity", [0, 0.6])
@pytest.mark.parametrize("batch_first", [False, True])
def test_multi_head_attention_agrees(batch_first, sparsity, device):
    def case(k, attend, x, memory):
        padding = k.t([[False] * 4 + [True], [False] * 5])
        added = k.t(np.linspace(-1, 1, 100).reshape(4, 5, 5))
        whole = attend(x[0], x[0], x[0])
        if not batch_first:
            x, memory = x.transpose(0, 1), memory.transpose(0, 1)
        causal = k.t(np.triu(np.ones((5, 5), bool), 1))
        return [
            whole,
            attend(x, memory, memory),
            attend(x, memory, memory * 2, average_attn_weights=False),
            attend(x, x, x, **window(k, 5)),
            attend(x, x, x, padding, average_attn_weights=False, **window(k, 5)),
            attend(x, x, x, padding, attn_mask=causal, is_causal=True),
            attend(x, x, x, k.t(np.where(padding.cpu().numpy(), -np.inf, 0)), attn_mask=added),
        ]

    pair = twins(
        "MultiheadAttention", 8, 2, batch_first=batch_first, sparsity=sparsity, device=device
    )
    expect_twins_agree(pair, case, [(2, 5, 8), (2, 3, 8)], device)


@pytest.mark.parametrize("sparsity", [0, 0.6])
@pytest.mark.parametrize("norm_first", [False, True])
def test_encoder_layer_agrees(norm_first, sparsity, device):
    pair = twins(
        "TransformerEncoderLayer",
        8,
        2,
        12,
        0.0,
        "gelu",
        norm_first=norm_first,
        sparsity=sparsity,
        device=device,
    )
    expect_twins_agree(
        pair, lambda k, m, x: [m(x), m(x, **window(k, 6, "src_mask"))], [(6, 2, 8)], device
    )


@pytest.mark.parametrize("sparsity", [0, 0.6])
@pytest.mark.parametrize("kind", ["GRUCell", "LSTMCell"])
def test_cell_agrees(kind, sparsity, device):
    pair = twins(kind, 4, 5, sparsity=sparsity, device=device)
    expect_twins_agree(pair, lambda k, m, x: [m(x, m(x * 2)), m(x[0])], [(3, 4)], device)


@pytest.mark.parametrize("momentum", [0.2, None])
def test_batch_norm_layer_agrees(momentum, device):
    pair = twins("BatchNorm2d", 3, momentum=momentum, sparsity=0, device=device)
    expect_twins_agree(pair, lambda k, m, x: [m(x), m(x * x), m.eval()(x)], [(2, 3, 4, 2)], device)


def test_schedules_agree():
    def rates(library):
        optimizer = library.optim.SGD([library.zeros(1, requires_grad=True)], lr=0.5)
        kinds = library.optim.lr_scheduler
        phases = [
            kinds.LinearLR(optimizer, 0.1, total_iters=4),
            kinds.MultiStepLR(optimizer, [2, 2, 5], 0.5),
            kinds.CosineAnnealingLR(optimizer, 6),
        ]
        schedule = kinds.SequentialLR(optimizer, phases, [6, 13])
        for _ in range(19):
            yield schedule.get_last_lr()[0]
            optimizer.step()
            schedule.step()

    assert list(rates(sg)) == pytest.approx(list(rates(torch)))


def test_batch_norm_can_freeze_and_forget_its_statistics():
    def statistics(library):
        layer, x = library.nn.BatchNorm1d(2), library.tensor([[1.0, 2.0], [3.0, 8.0]])
        layer(x)
        layer.track_running_stats = False
        layer(x * 5)
        frozen = layer.running_mean.tolist()
        layer.track_running_stats = True
        layer.reset_parameters()
        return frozen + layer.running_mean.tolist() + layer.running_var.tolist()

    assert statistics(sg) == pytest.approx(statistics(torch))
