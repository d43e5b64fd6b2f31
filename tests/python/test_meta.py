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
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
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
