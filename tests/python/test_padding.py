"""Padding is invisible, and a tensor that holds its present rows alone acts as any other."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.nn import functional as F

RIGHT = np.arange(10) < np.array([[6], [3], [10], [0], [9]])
GAPS = RIGHT & (np.arange(10) % 4 != 1)
KEEPS = {"right": RIGHT, "left": RIGHT[:, ::-1].copy(), "gaps": GAPS}


def doubles(*shape, device="cpu"):
    return sg.randn(*shape, dtype=sg.float64).to(device)


def assert_close(got, want):
    pair = [x.detach().to_tensor(7).to_dense().cpu().numpy() for x in (got, want)]
    np.testing.assert_allclose(*pair, rtol=1e-8, atol=1e-10)


def call(module, x):
    return module(x)


def by_channel(module, x):
    return module(x.mT).mT


def time_first(module, x):
    keep = x.get_mask().any(2).t()[..., None].contiguous()
    turned = x.get_data().transpose(0, 1).contiguous()
    y = module(sg.masked.as_masked_tensor(turned, keep) if x.is_masked else turned)
    return (y[0] if isinstance(y, tuple) else y).transpose(0, 1)


def grouped_attention(linear, x):
    q, k, v = linear(x).view(*x.shape[:2], 8, 2).transpose(1, 2).split([4, 2, 2], 1)
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return y.transpose(1, 2).contiguous().view(x.shape[0], -1, 8)


def biased_attention(linear, x):
    q = linear(x)[:, None]
    return F.scaled_dot_product_attention(q, q, q, bias=sg.ones(1, device=x.device))[:, 0]


def pooled_by_attention(linear, x):
    return (linear(x).softmax(1) * x).sum(1, keepdim=True)


def unrolled(cell, x):
    state = None
    for step in x.unbind(1):
        state = cell(step, state)
    return state[0][:, None]


def encoder(**options):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0, **options), 2)


def sparse_stack():
    return nn.Sequential(
        nn.SparseLinear(4, 64, sparsity=0.7), nn.ReLU(), nn.SparseLinear(64, 5, sparsity=0.9)
    )


class PaddedResidual(nn.Conv1d):
    """The sum is right only if each result lies at its own step."""

    def __init__(self, mode):
        super().__init__(4, 4, 4)
        self.mode = mode

    def forward(self, x):
        shifted = F.pad(x, (1, -1), self.mode)
        return shifted + super().forward(F.pad(x, (2, 1), self.mode))


def written_out_attention(linear, x):
    h, later = linear(x), sg.ones(x.shape[1], x.shape[1], device=x.device).tril() == 0
    return (h @ h.mT).masked_fill(later, -np.inf).softmax(-1) @ h


def spelled_causal(module, x):
    later = sg.full((x.shape[1],) * 2, -np.inf, dtype=x.dtype, device=x.device).triu(1)
    return module(x, later, is_causal=True) + module(x, later != 0)


# These see no difference between a gap and padding.
SKIPPING = {
    "sparse stack": (sparse_stack, call),
    "norms": (lambda: nn.Sequential(nn.LayerNorm(4), nn.SiLU(), nn.RMSNorm(4)), call),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4), by_channel),
    "encoder": (lambda: encoder(batch_first=True, sparsity=0.3), call),
    "encoder, time first": (lambda: encoder(norm_first=True), time_first),
    "grouped attention": (lambda: nn.Linear(4, 16), grouped_attention),
    "biased attention": (lambda: nn.Linear(4, 3), biased_attention),
    "attention written out": (lambda: nn.Linear(4, 3), written_out_attention),
    "causal mask spelled out": (lambda: encoder(batch_first=True), spelled_causal),
    "maximum": (lambda: nn.Linear(4, 3), lambda m, x: F.pad(m(x), (0, 1), value=2).amax(1, True)),
    "pooling by attention": (lambda: nn.Linear(4, 1, bias=False), pooled_by_attention),
    "GRU, time first": (lambda: nn.GRU(4, 3, 2, bidirectional=True), time_first),
    "LSTM": (lambda: nn.LSTM(4, 3, batch_first=True, sparsity=0.5), lambda m, x: m(x)[0]),
    "LSTMCell": (lambda: nn.LSTMCell(4, 3), unrolled),
    "valid Conv1d": (lambda: nn.Conv1d(4, 2, 2), by_channel),
    "strided Conv1d": (lambda: nn.Conv1d(4, 6, 3, 3, 2, groups=2), by_channel),
    "causal Conv1d": (lambda: nn.Conv1d(4, 2, 3), lambda m, x: m(F.pad(x.mT, (2, 0))).mT),
}
SLIDING = {
    "same Conv1d": lambda: nn.Conv1d(4, 2, 4, padding="same", dilation=3),
    "MaxPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.MaxPool1d(3, 1, 1)),
    "strided MaxPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.MaxPool1d(2)),
    "dilated MaxPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.MaxPool1d(2, 3, 1, 2)),
    "strided AvgPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.AvgPool1d(3, 2, 1, True)),
    **{
        f"{mode} pad": partial(PaddedResidual, mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    },
    "AdaptiveAvgPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.AdaptiveAvgPool1d(4)),
    "AdaptiveMaxPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.AdaptiveMaxPool1d(7)),
    "AvgPool1d": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.AvgPool1d(5, 1, 2)),
}
CASES = SKIPPING | {name: (build, by_channel) for name, build in SLIDING.items()}


@pytest.mark.parametrize(
    ("name", "side"), [(n, s) for n in CASES for s in KEEPS if s != "gaps" or n in SKIPPING]
)
def test_each_sequence_gets_what_it_would_alone(device, name, side):
    build, run = CASES[name]
    module, keep = build().double().to(device), sg.tensor(KEEPS[side], device=device)
    if name == "LSTMCell":
        keep = keep[keep.any(1)]  # An empty sequence has a state too, of zeros.
    x = sg.where(keep[..., None], doubles(*keep.shape, 4, device=device), np.nan).requires_grad_()
    y = run(module, sg.masked.as_masked_tensor(x, keep[..., None]))
    alone = sg.cat([run(module, s[k][None])[0] for s, k in zip(x, keep, strict=True) if k.any()])
    assert_close(y.get_data()[y.get_mask()[..., 0]], alone)
    leaves = [x, *module.parameters()]
    found = [sg.autograd.grad(out.sin().sum(), leaves) for out in (y, alone)]
    for got, want in zip(*found, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(
    "options", [{"padding": 1}, {"stride": 2}, {"stride": (1, 2), "padding": 2}]
)
@pytest.mark.parametrize("kind", ["convolution", "pooling"])
def test_images_of_different_sizes_get_what_they_would_alone(device, options, kind):
    conv = nn.SparseConv2d(2, 3, 3, sparsity=0.3, **options).double().to(device)
    if kind == "pooling":
        conv = nn.AvgPool2d(4, **options, ceil_mode=True)
    x, keep = doubles(3, 2, 7, 8, device=device), sg.zeros(3, 1, 7, 8, dtype=sg.bool, device=device)
    regions = [np.s_[..., :4, :5], np.s_[..., 1:, 3:], np.s_[..., :, :]]
    for item, region in zip(keep, regions, strict=True):
        item[region] = True
    y = conv(sg.masked.masked_tensor(x, keep))
    for got, item, region in zip(y, x, regions, strict=True):
        assert_close(got.get_data()[got.get_mask()], conv(item[region]).flatten())


def test_a_convolution_that_keeps_the_length_takes_a_hole_for_zeros():
    x = sg.masked.masked_tensor(
        sg.tensor([[1.0, np.nan, 4, 8]]), sg.tensor([True, False, True, True])
    )
    assert F.conv1d(x, sg.ones(1, 1, 3), padding=1).tolist() == [[1, None, 12, 12]]
    assert F.avg_pool1d(x, 3, 1, 1).tolist() == [[0.5, None, 6, 4]]


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_a_language_models_loss_counts_the_present_tokens(device, reduction):
    model = nn.Sequential(nn.Embedding(7, 4, padding_idx=1), nn.Linear(4, 7)).double().to(device)
    texts = [sg.randint(0, 7, (n,)).to(device) for n in (5, 2, 8)]
    tokens = sg.masked.pad_sequence(texts, padding_side="left")
    options = {"reduction": reduction, "label_smoothing": 0.1}
    loss = F.cross_entropy(model(tokens)[:, :-1].mT, tokens[:, 1:], **options)
    logits, targets = sg.cat([model(t[:-1]) for t in texts]), sg.cat([t[1:] for t in texts])
    want = F.cross_entropy(logits, targets, **options)
    assert_close(loss.get_data().flatten()[loss.get_mask().flatten()], want.flatten())
    found = [sg.autograd.grad(x.sum(), list(model.parameters())) for x in (loss, want)]
    for got, wanted in zip(*found, strict=True):
        assert_close(got, wanted)


def test_a_bad_index_is_named_by_its_place_in_the_batch():
    tokens = sg.masked.pad_sequence([sg.tensor([1]), sg.tensor([2, 9])])
    with pytest.raises(IndexError, match=r"input\[1, 1\] is 9"):
        nn.Embedding(5, 3)(tokens)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("masks_queries", [False, True])
def test_attention_between_padded_batches_has_gradients_of_both_orders(
    device, is_causal, masks_queries
):
    keeps = [sg.tensor(k[:4, None, :5, None], device=device) for k in (KEEPS["left"], GAPS)]

    def attend(q, k):
        sg.manual_seed(3)
        q = sg.masked.as_masked_tensor(q, keeps[0]) if masks_queries else q
        k = sg.masked.as_masked_tensor(k, keeps[1])
        return F.scaled_dot_product_attention(q, k, k, None, 0.3, is_causal, enable_gqa=True)

    leaves = [doubles(4, heads, 5, 2, device=device).requires_grad_() for heads in (4, 2)]
    assert sg.autograd.gradcheck(attend, leaves, fast_mode=True)
    first, second = (
        sg.autograd.grad(attend(*leaves).sin().sum(), leaves, create_graph=again)
        for again in (False, True)
    )
    for got, want in zip(first, second, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("batch", [(), (2,), (3, 1), (3, 2)])
def test_block_masks_go_with_batches_and_with_absent_keys(device, batch):
    blocks = nn.attention.block_mask(sg.rand(*batch, 2, 2).to(device) < 0.7, (16, 16))
    keep = sg.rand(3, 1, 32, 1).to(device) < 0.8
    q, k = (doubles(3, 2, 32, 3, device=device).requires_grad_() for _ in range(2))
    hidden = sg.masked.as_masked_tensor(k, keep)
    got = F.scaled_dot_product_attention(q, hidden, hidden, blocks)
    want = F.scaled_dot_product_attention(q, k, k, blocks.to_dense() & keep.mT)
    assert_close(got, want)
    for pair in zip(*(sg.autograd.grad(y.sin().sum(), [q, k]) for y in (got, want)), strict=True):
        assert_close(*pair)


def test_a_mask_of_keys_may_change_between_calls():
    q = sg.masked.pad_sequence([sg.ones(1, 1), sg.ones(2, 1)])
    k, seen = sg.tensor([[[1.0], [2]]] * 2), sg.tensor([[[True, False]]] * 2)
    assert F.scaled_dot_product_attention(q, k, k, seen).amax().item() == 1
    seen.copy_(~seen)
    assert F.scaled_dot_product_attention(q, k, k, seen).amin().item() == 2


def test_the_result_of_attention_may_be_written_to_before_backward(device):
    x = doubles(20, 4, device=device).requires_grad_()
    y, same = (F.scaled_dot_product_attention(x, x, x) for _ in range(2))
    y *= 3
    assert_close(*(sg.autograd.grad(total, x)[0] for total in (y.sum(), 3 * same.sum())))


def test_attention_weights_leave_out_absent_queries_and_keys():
    x = sg.masked.pad_sequence([sg.randn(1, 4), sg.randn(3, 4)])
    weights = nn.MultiheadAttention(4, 2, batch_first=True)(x, x, x)[1]
    assert weights[0].tolist() == [[1, None, None], [None] * 3, [None] * 3]


def test_an_absent_index_gives_an_absent_result(device):
    tags = sg.masked.pad_sequence([sg.tensor([2, 0, 1]), sg.tensor([1, 2])]).to(device)
    table = sg.arange(9.0, device=device).view(3, 3)
    assert table[tags[:, :-1], tags[:, 1:]].tolist() == [[6, 1], [5, None]]
    assert table[:, tags][0].tolist() == [[2, 0, 1], [1, 2, None]]
    assert table[tags][1].tolist() == [[3, 4, 5], [6, 7, 8], [None] * 3]
    assert table.index_select(1, tags[1]).tolist() == [[1, 2, None], [4, 5, None], [7, 8, None]]
    assert F.one_hot(tags)[1].tolist() == [[0, 1, 0], [0, 0, 1], [None] * 3]
    for scores in F.embedding(tags, table), table[tags.get_data()]:
        assert scores.gather(2, tags[..., None])[..., 0].tolist() == [[8, 0, 4], [4, 8, None]]
    with pytest.raises(sg.LayoutError, match="masked"):
        table[tags] = 0


def test_a_batch_of_padding_alone_has_gradients_of_zero():
    layer = nn.GRU(1, 2)
    x = sg.masked.as_masked_tensor(sg.ones(3, 2, 1), sg.zeros(3, 2, 1, dtype=sg.bool))
    layer(x)[1].sum().backward()
    assert all((parameter.grad == 0).all() for parameter in layer.parameters())


def test_pad_sequence_can_put_the_length_first():
    x = sg.masked.pad_sequence([sg.ones(1), sg.ones(2), sg.ones(0)], batch_first=False)
    assert x.tolist() == [[1, 1, None], [None, 1, None]]


def written_through_a_view(y):
    view = y.mT[:, 1:]
    y.mul_(y.sigmoid().detach())
    view *= 3
    return sg.cat([y, view.mT], 2)


def written_after_a_copy(y):
    copies = y.clone(), y.mT.flatten(0, 1).reshape(5, 4, 10).mT, y.mT.contiguous().mT
    y += 1
    return sg.cat([y, *copies], 2)


def written_in_the_inputs_order(y):
    z = y.mT * 2
    z.mT.view(-1)[:4] = 5
    return z


USES = {
    "view": written_through_a_view,
    "copy": written_after_a_copy,
    "order": written_in_the_inputs_order,
    "slices": lambda y: y[1:, 1::2][:, :-1, 1:].exp() * y[0, 0, :3],
    "steps": lambda y: sg.stack([step.sin() for step in y.unbind(1)], 1),
    "positions": lambda y: y + sg.arange(40, dtype=y.dtype, device=y.device).view(10, 4),
    "more dimensions": lambda y: y * sg.ones(2, 1, 1, 1, dtype=y.dtype, device=y.device),
    "rotation": lambda y: sg.cat([-y[..., 2:], y[..., :2]], -1).flip(2),
    "first token": lambda y: sg.cat([y[2:3, :1].expand(5, 1, 4).get_data(), y], 1).tanh(),
    "statistics": lambda y: (y - y.mean((0, 1))) / y.std(2, keepdim=True) + y.amax(1, keepdim=True),
    "where": lambda y: sg.where(y > 0, y, 0.5).clamp(max=1).log_softmax(2).float().double(),
    "items": lambda y: y[sg.tensor([4, 0, 0], device=y.device)].logsumexp(2),
}


def packed_and_plain(x, keep):
    """Equal tensors, of which the first holds its rows alone and the second has a whole mask."""
    whole = keep[..., None].repeat(1, 1, 4)
    weight = sg.eye(4, dtype=x.dtype, device=x.device)
    packed = F.linear(sg.masked.as_masked_tensor(x, keep[..., None]), weight)
    return packed, sg.masked.as_masked_tensor(x, whole).clone()


@pytest.mark.parametrize("use", USES)
def test_packed_rows_act_as_a_padded_tensor_does(device, use):
    x = doubles(5, 10, 4, device=device).requires_grad_()
    got, want = map(USES[use], packed_and_plain(x, sg.tensor(GAPS, device=device)))
    assert_close(got, want)
    assert_close(*(sg.autograd.grad(y.sin().sum(), x)[0] for y in (got, want)))


@pytest.mark.parametrize("pads", ["never", "before", "after"])
def test_the_gradient_of_packed_rows_counts_every_use(pads):
    found = []
    for y in packed_and_plain(doubles(5, 10, 4).requires_grad_(), sg.tensor(RIGHT)):
        view, seen = y.mT, []
        loss = y.cumsum(1).sum() if pads == "before" else 0
        loss = loss + y.sin().sum() + view.cos().sum()
        if pads != "never":
            with sg.no_grad():
                repr(view)
            loss = loss + view.cumsum(1).sum()
        y.register_hook(lambda grad, seen=seen: seen.append(grad) or 2 * grad)
        found.append([*sg.autograd.grad(loss, [y, view]), *seen])
    for got, want in zip(found[0], found[1], strict=True):
        assert_close(got, want)


def test_packed_rows_become_leaves_and_survive_copies(tmp_path):
    x = sg.masked.pad_sequence([sg.ones(1, 2), sg.ones(2, 2)])
    sg.save({"x": x * 1}, tmp_path / "x")
    copies = copy.deepcopy(x * 1), pickle.loads(pickle.dumps(x * 1)), sg.load(tmp_path / "x")["x"]
    assert all(y.tolist() == [[[1, 1], [None, None]], [[1, 1], [1, 1]]] for y in copies)
    (3 * x.requires_grad_()).sum().backward()
    assert x.grad.tolist() == [[[3, 3], [None, None]], [[3, 3], [3, 3]]]


def test_padding_is_never_allocated(run_python):
    run_python("""
        import resource
        from sievegrad import nn
        layer = nn.TransformerEncoderLayer(512, 4, 512, batch_first=True)
        norm, conv = nn.GroupNorm(4, 512), nn.Conv1d(512, 512, 3, padding=1)
        gru, embed = nn.GRU(512, 512, batch_first=True), nn.Embedding(9, 512)
        tokens = sg.masked.pad_sequence([sg.arange(n) % 9 for n in [1000] + [1] * 1000])
        x = norm(conv(layer(embed(tokens)).mT)).mT  # Padded, each of these would take 2 GB.
        x = layer(x)[:, :200]
        nn.functional.cross_entropy(gru(x)[0].mT, tokens[:, :200]).backward()
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1 << 20
    """)


def test_a_padded_model_runs_on_the_meta_device_and_as_a_program():
    model = nn.Sequential(nn.Embedding(5, 4), encoder(batch_first=True)).eval()
    conv, lstm = nn.Conv1d(4, 4, 3, padding=1), nn.LSTM(4, 3, batch_first=True)

    def run(tokens):
        return lstm(conv(model(tokens).mT).mT)[0].mean(1)

    first, second = (sg.masked.pad_sequence([sg.arange(n) for n in ns]) for ns in ([2, 4], [4, 1]))
    assert sg.equal(sg.export.export(run, (first,)).module()(second), run(second))
    for module in model, conv, lstm:
        module.to("meta")
    y = run(first.to("meta"))
    assert (y.shape, y.is_masked) == ((2, 3), True)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.GRU(2, 3, 0), "GRU: num_layers is 0"),
        (lambda: nn.LSTM(2, 3, proj_size=1), "proj_size"),
        (lambda: nn.LSTM(2, 3, dropout=2), "LSTM: dropout is 2"),
        (lambda: nn.GRU(2, 3)(sg.ones(2)), "with or without the batch"),
        (lambda: nn.GRU(2, 3)(sg.ones(4, 1, 2), sg.ones(2, 1, 3)), r"not \[1, batch, hidden_size"),
        (lambda: nn.GRU(2, 3)(sg.ones(4, 1, 2), sg.ones(1, 2, 3)), r"a state of \[1, 3\]"),
        (lambda: nn.GroupNorm(2, 3), "2 groups do not divide 3"),
        (lambda: sg.masked.pad_sequence([]), "at least one"),
        (
            lambda: F.pad(
                sg.masked.pad_sequence([sg.ones(1, 2), sg.ones(3, 2)]).mT, (1, 1), "reflect"
            ),
            "a dimension of 1 is too short",
        ),
        (
            lambda: F.scaled_dot_product_attention(
                sg.ones(3, 1, 1), sg.ones(2, 1, 1), sg.ones(2, 1, 1), enable_gqa=True
            ),
            "must divide",
        ),
    ],
)
def test_wrong_sequences_and_settings_are_refused(make, words):
    with pytest.raises(sg.Error, match=words):
        make()
