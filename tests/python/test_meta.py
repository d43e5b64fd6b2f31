import copy
import pickle

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional as F

LAYOUTS = ["coo", "csr", "csc", "bsr", "bsc", "semi_structured"]
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def settings(layout):
    blocksize = (2, 4) if layout in ("bsr", "bsc") else None
    return {"layout": getattr(sg, f"sparse_{layout}"), "blocksize": blocksize}


def random(layout, device="cpu"):
    return sg.sparse.random((8, 16), 0.5, device=device, **settings(layout))


def holed(x):
    return sg.masked.as_masked_tensor(x, x.with_values(x.flat_values() > 0))


def type_of(x):
    return x.layout, x.shape, x.dtype, x.blocksize, x.dense_dim(), x.is_masked, x.nnz, x.nbytes


@every_layout
@pytest.mark.parametrize("mask", [lambda x: x, holed], ids=["plain", "masked"])
def test_every_way_there_keeps_the_type(layout, mask):
    x = mask(random(layout))
    moved = x.to("meta")
    for made in (
        moved,
        mask(random(layout, "meta")),
        sg.zeros_like(x, device="meta"),
        sg.empty(8, 16, device="meta", nnz=64, masked=x.is_masked, **settings(layout)),
        sg.from_parts(*sg.to_parts(moved)),
        copy.deepcopy(moved),
        pickle.loads(pickle.dumps(moved)),
    ):
        assert made.is_meta and not made.is_cuda and made.device.index is None
        assert type_of(made) == type_of(x)


def test_a_description_has_batch_and_dense_dimensions_and_any_count():
    described = {"layout": sg.sparse_bsc, "blocksize": (2, 3), "dense_dim": 1, "device": "meta"}
    x = sg.empty(5, 4, 6, 7, index_dtype=sg.int32, nnz=5 * 2 * 6 * 7, **described)
    assert (x.batch_dim(), x.sparse_dim(), x.dense_dim()) == (1, 2, 1)
    assert (x.values().shape, x.row_indices().dtype) == ((5, 2, 2, 3, 7), sg.int32)
    assert sg.empty(5, 4, 6, 7, nnz=0, **described).nnz == 0
    unknown = sg.empty(5, 4, 6, 7, **described)
    assert unknown.nnz is unknown.nbytes is None and "nnz=?" in repr(unknown)
    assert unknown.with_values(unknown.values().exp()).nnz is None
    assert pickle.loads(pickle.dumps(unknown)).nnz is None
    assert sg.empty(4, 6, layout=sg.sparse_csr).to_dense().tolist() == [[0] * 6] * 4


@pytest.mark.parametrize(
    "options, message",
    [
        ({"layout": sg.sparse_csr, "nnz": 33}, "from 0 to 32"),
        ({"layout": sg.sparse_bsr, "blocksize": (2, 2), "nnz": 6}, "a multiple of 4"),
        ({"layout": sg.sparse_semi_structured, "nnz": 6}, "stores 16 entries"),
        ({"layout": sg.sparse_csr, "index_dtype": sg.int8}, "int32 or int64"),
        ({"layout": sg.sparse_csr, "nnz": 3, "device": "cpu"}, "need positions"),
        ({"dense_dim": 1}, "takes no blocksize or dense_dim"),
    ],
)
def test_bad_descriptions(options, message):
    with pytest.raises(sg.Error, match=f"^empty: .*{message}"):
        sg.empty(4, 8, **{"device": "meta"} | options)


def test_a_count_is_kept_unless_positions_decide_it():
    real = random("csr")
    a, b = real.to("meta"), random("csr", "meta")
    kept = [a.tanh(), a.t(), a.to_sparse_coo(), a.reshape(16, 8), a + (-real).to("meta")]
    assert [x.nnz for x in kept] == [64] * 5 and sg.cat([a, b]).nnz == 128
    lost = [a + b, a * b, a @ b.t(), a[2:], a.to_sparse_bsr((2, 2)), sg.cat([a, a + b])]
    assert [x.nnz for x in lost] == [None] * 6


def uncounted(layout="csr"):
    return sg.empty(8, 16, device="meta", **settings(layout))


def test_an_unknown_count_is_none_in_every_shape():
    csr, coo, bsr = uncounted("csr"), uncounted("coo"), uncounted("bsr")
    assert csr.values().shape == csr.col_indices().shape == bsr.flat_values().shape == (None,)
    assert (csr.crow_indices().shape, coo.indices().shape) == ((9,), (2, None))
    assert [part.shape for part in sg.to_parts(bsr)[1]] == [(5,), (None,), (None, 2, 4)]
    blocks = bsr.values()
    assert blocks.numel() is blocks.nnz is blocks.nbytes is blocks.size(0) is None
    assert blocks.size(1) == 2 and "shape=[?, 2, 4]" in repr(blocks)
    assert sg.empty(0, 3, device="meta").exp().shape == (0, 3)
    assert sg.empty(8, 16, device="meta", nnz=0, layout=sg.sparse_csr).values().shape == (0,)


def ones_beside(x, *shape):
    return sg.ones(*shape, device=x.device)


@pytest.mark.parametrize(
    "function, shape",
    [
        (lambda v: v.exp() * 2 + v, (None, 4)),
        (lambda v: v / v.abs().amax(), (None, 4)),
        (lambda v: v.sum(0), (4,)),
        (lambda v: v.mean(1, keepdim=True), (None, 1)),
        (lambda v: v.softmax(0).t(), (4, None)),
        (lambda v: v.reshape(-1, 2), (None, 2)),
        (lambda v: v.flatten(), (None,)),
        (lambda v: v[:, None, 1:], (None, 1, 3)),
        (lambda v: v[:3], (None, 4)),
        (lambda v: v @ ones_beside(v, 4, 5), (None, 5)),
        (lambda v: v.t() @ v, (4, 4)),
        (lambda v: F.linear(v, ones_beside(v, 5, 4)), (None, 5)),
        (lambda v: sg.cat([v, ones_beside(v, 3, 4)]), (None, 4)),
        (lambda v: sg.cat([v, v], 1), (None, 8)),
        (lambda v: sg.stack([v, v]), (2, None, 4)),
        (lambda v: v.split(2, 1)[0], (None, 2)),
        (lambda v: sg.zeros_like(v).add_(v).normal_(), (None, 4)),
        (lambda v: v.to(sg.float64).clone().detach(), (None, 4)),
        (lambda v: copy.deepcopy(v), (None, 4)),
        (lambda v: v.to_sparse_csr(), (None, 4)),
        (lambda v: v[v[:, 0] > 0], (None, 4)),
        (lambda v: (v > 0).nonzero(), (None, 2)),
    ],
)
def test_what_follows_from_an_unknown_size_is_unknown_or_right(function, shape):
    real = sg.randn(6, 4).to_sparse(1)
    unknown = sg.empty(6, 4, layout=sg.sparse_coo, dense_dim=1, device="meta")
    assert function(unknown.values()).shape == shape
    for size, true in zip(shape, function(real.values()).shape, strict=True):
        assert size in (None, true)


def test_values_decide_some_sizes_of_a_strided_result():
    x, classes = sg.ones(3, 4, device="meta"), sg.arange(3, device="meta")
    assert (x.nonzero().shape, x[x > 0].shape, x[classes > 0].shape) == (
        (None, 2),
        (None,),
        (None, 4),
    )
    assert x.unique().shape == classes.bincount().shape == (None,)
    assert (F.one_hot(classes).shape, x.repeat_interleave(classes, 0).shape) == (
        (3, None),
        (None, 4),
    )


def test_an_unknown_size_is_never_taken_for_a_number():
    a = uncounted("coo")
    with pytest.raises(sg.DeviceError, match="count of pieces"):
        a.values().unbind()
    with pytest.raises(sg.DeviceError, match=r"a size of the shape \[\?\]"):
        sg.export.export(sg.exp, (a.values(),))
    with pytest.raises(sg.export.ExportError, match="no tensor has given"):
        sg.export.export(lambda a: sg.ones(a.nnz), (random("csr", "meta"),)).module()(uncounted())
    with pytest.raises(sg.ShapeError, match="meta device cannot know"):
        a.values() + sg.ones(5, device="meta")
    with pytest.raises(sg.ShapeError, match="an unknown count of values"):
        a.with_values(sg.ones(5, device="meta"))
    loops = sg.arange(8, device="meta").expand(2, 8)
    values = sg.cat([a.values(), sg.ones(8, device="meta")])
    joined = sg.sparse_coo_tensor(
        sg.cat([a.indices(), loops], 1), values, a.shape, requires_grad=True
    )
    assert (joined.shape, joined.nnz, joined.values().shape) == ((8, 16), None, (None,))
    assert joined.is_leaf and joined.requires_grad


@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_values_of_an_unknown_count_are_carried_through_training(layout):
    a, seen = sg.nn.Parameter(uncounted(layout)), []
    optimizer = sg.optim.Adam([a], lr=0.1)
    values = a.values().tanh()
    values.register_hook(lambda grad: seen.append(grad.shape))
    loss = (a.with_values(values / values.amax()) @ sg.ones(16, 3, device="meta")).sum()
    assert sg.autograd.grad(loss, [values], retain_graph=True)[0].shape == values.shape
    loss.backward()
    sg.nn.utils.clip_grad_norm_([a], 1)
    optimizer.step()
    assert set(seen) == {values.shape} and values.shape[0] is None
    assert (a.grad.shape, a.grad.nnz, sg.from_parts(*sg.to_parts(a)).nnz) == ((8, 16), None, None)


def test_a_leaf_and_a_function_keep_an_unknown_size():
    class Square(sg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            assert grad.shape == ctx.saved_tensors[0].shape == (None,)
            return 2 * grad * ctx.saved_tensors[0]

    leaf = uncounted().values().requires_grad_()
    Square.apply(leaf).backward(sg.ones_like(leaf))
    assert leaf.grad.shape == (None,)


def test_a_program_carries_an_unknown_size():
    def function(a):
        edges = a.values()[:, None] * sg.ones(4, device="meta")
        return a.with_values(edges.sum(1)), edges.t() @ (edges + edges.exp()), edges

    for example in (uncounted(), random("csr", "meta")):
        replay = sg.export.export(function, (example,)).module()
        assert [x.shape for x in replay(uncounted())] == [(8, 16), (4, 4), (None, 4)]
        assert replay(random("csr", "meta"))[2].shape == (64, 4)


@pytest.mark.parametrize("layout", LAYOUTS[:-1])
def test_shortcuts_for_a_few_rows_give_the_real_types(layout):
    def types(device):
        rows = sg.zeros(2, dtype=sg.int64, device=device)
        table = sg.ones(64, 16, device=device, requires_grad=True)
        written = table * 1
        written.index_add_(0, rows, table[rows])
        written.scatter_(0, rows[:, None], 1.0)
        for reduce in ("sum", "prod", "mean", "amax"):
            written.scatter_reduce_(0, rows[:, None], table[:2, :1], reduce, include_self=False)
        a = sg.sparse.random((64, 16), 0.5, device=device, **settings(layout)).requires_grad_()
        results = [written, a.index_select(0, rows), a[3:5], a.t()[:, 3:5], a @ a.t()]
        sum(x.sum() for x in results).backward()
        return [(x.layout, x.shape) for x in (*results, table.grad, a.grad)]

    assert types("meta") == types("cpu")


def test_an_empty_batch_is_pooled_like_a_meta_one():
    x = sg.ones(0, 3, 6, 6, requires_grad=True)
    y = F.avg_pool2d(x, 2)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 3, 3, 3), x.shape)


def test_a_leaf_stays_a_leaf_and_a_result_a_result():
    x = random("csr").requires_grad_()
    leaf, result = x.to("meta"), (x * 2).to("meta")
    assert leaf.is_leaf and leaf.requires_grad and result.requires_grad and not result.is_leaf
    (leaf * result).sum().backward()
    assert leaf.grad.nnz == 64 and x.grad is None


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.sum()),
        lambda x: x.tolist(),
        lambda x: np.asarray(x),
        lambda x: np.from_dlpack(x),
        lambda x: x.cpu(),
        lambda x: x.to_sparse().cpu(),
        lambda x: x.to_sparse_csr().to_scipy(),
        lambda x: x.data_ptr(),
        lambda x: sg.equal(x, x),
        lambda x: len(x.nonzero()),
        lambda x: list(x[x > 0]),
        lambda x: pickle.dumps(x[x > 0]),
        lambda x: sg.sparsity.smallest_entries(x.to_sparse_csr(), 1),
    ],
)
def test_reading_is_refused_before_anything_is_allocated(read):
    with pytest.raises(sg.DeviceError, match="on the meta device has none"):
        read(sg.ones(10**7, 10**7, device="meta"))


@pytest.mark.parametrize("name", ["x.safetensors", "x.mtx", "x.npz"])
def test_writing_a_file_is_refused(tmp_path, name):
    x = sg.ones(4, 4, device="meta").to_sparse()
    with pytest.raises(sg.DeviceError, match="on the meta device has none"):
        sg.save(x, tmp_path / name) if "safe" in name else sg.io.write_matrix(tmp_path / name, x)
    assert list(tmp_path.iterdir()) == []


def test_writes_under_a_mask_keep_the_shape():
    x = sg.ones(3, 4, device="meta")
    x[x > 0] = 2
    x[x[:, 0] > 0] = sg.ones(2, 4, device="meta")
    assert x.repeat_interleave(2, 1).shape == (3, 8)


@every_layout
@pytest.mark.parametrize("dtype", [sg.float32, sg.bfloat16])
@pytest.mark.parametrize("rule", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop"])
def test_training_steps(layout, dtype, rule):
    def states(device):
        model = sg.nn.Sequential(
            sg.nn.Embedding(50, 16, sparse=True),
            sg.nn.SparseLinear(16, 8, sparsity=0.5, **settings(layout)),
        ).to(device, dtype)
        optimizer = getattr(sg.optim, rule)(model.parameters(), lr=0.1)
        tokens = sg.randint(8, (5,), device=device)
        for _ in range(2):
            optimizer.zero_grad()
            F.cross_entropy(model(tokens), tokens).backward()
            assert sg.nn.utils.clip_grad_norm_(model.parameters(), 1).device.type == device
            optimizer.step()
        held = [x for p in model.parameters() for x in (p, *optimizer.state[p].values())]
        return [type_of(x) for x in held if isinstance(x, sg.Tensor)], model[0].weight.grad.layout

    assert states("meta") == states("cpu")


@every_layout
def test_sparsify_gives_the_real_counts(layout):
    def weight(device):
        model = sg.nn.Linear(16, 8, device=device)
        sg.sparsity.sparsify(model, 0.5, **settings(layout))
        return type_of(model.weight)

    assert weight("meta") == weight("cpu")


def test_nothing_is_listed_for_each_window_or_row():
    side = 2**30
    x = sg.empty(1, side, side, device="meta", requires_grad=True)
    assert F.max_pool2d(x, 3, 2, ceil_mode=True).shape == (1, side // 2, side // 2)
    assert F.adaptive_avg_pool2d(x, side // 3).shape == (1, side // 3, side // 3)
    sg.linalg.det(x[:, :: 2**4, :: 2**4]).sum().backward()
    assert sg.nn.BatchNorm1d(side, momentum=None, device="meta")(x).shape == x.shape
    assert x.repeat_interleave(sg.arange(1, device="meta"), 0, output_size=0).shape[0] == 0


def test_a_program_is_exported_without_memory():
    a = sg.empty(10**6, 10**6, layout=sg.sparse_csr, device="meta", nnz=10**10)
    x = sg.empty(10**6, 10**4, device="meta")
    program = sg.export.export(lambda a, x: (a + a.t()) @ x, (a, x))
    assert program.module()(a * a.t(), x).shape == x.shape
    assert "sparse_tensor.encoding" in program.to_mlir()
