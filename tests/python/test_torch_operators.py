"""The operators of sievegrad.torch, against PyTorch on whole matrices, under PyTorch's tools."""

import copy
import gc
import io
import pickle
import weakref

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import sievegrad as sg
from sievegrad.torch import SparseLinear, SparsePattern, sparsify, spmm

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse .* beta state", "ignore:Sparse invariant", "ignore:.*torch.jit"
)

ROWS, COLUMNS = SIZE = 5, 7
# In no order, and row 3 is empty.
EDGES = torch.tensor([[4, 0, 2, 0, 1, 4, 2, 0, 4, 1, 2], [6, 3, 2, 0, 1, 4, 5, 6, 0, 4, 1]])
REPEATED = torch.cat([EDGES, EDGES[:, 2:5]], 1)
SQUARE = torch.tensor([[2, 0, 1, 3, 0, 2, 3, 0], [2, 0, 1, 3, 2, 1, 0, 2]])


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)
    torch.compiler.reset()


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


class Plain:
    """What SparsePattern means, by gathers and whole matrices."""

    def __init__(self, indices, size):
        self.i, self.j, self.size = *indices, size
        self.of_row = (torch.arange(size[0])[:, None] == self.i).to(torch.float64)

    def spmm(self, x, values=None, reduce="sum"):
        terms = x[self.j]
        if values is not None:
            terms = terms * values.reshape(*values.shape, *[1] * (x.ndim - values.ndim))
        own = self.of_row.reshape(*self.of_row.shape, *[1] * (x.ndim - 1)).to(x)
        if reduce in ("sum", "mean"):
            return (own * terms).sum(1) / (own.sum(1).clamp(min=1) if reduce == "mean" else 1)
        losing = 1e4 if reduce == "amin" else -1e4
        return getattr(terms.where(own > 0, losing), reduce)(1) * own.amax(1)

    def sddmm(self, u, v):
        return (u[self.i] * v[self.j]).sum(-1)

    def softmax(self, values):
        return values.exp() / (self.of_row.to(values) @ values.exp())[self.i]

    def solve(self, values, b, left=True, **_):
        columns = torch.nn.functional.one_hot(self.j, self.size[1]).to(values)
        inverse = torch.linalg.inv((self.of_row.to(values) * values) @ columns)
        return inverse @ b if left else b @ inverse


class Using(torch.nn.Module):
    def __init__(self, pattern, function):
        super().__init__()
        self.pattern, self.function = pattern, function

    def forward(self, *inputs):
        return self.function(self.pattern, *inputs)


def on(indices, function, *inputs, size=SIZE):
    return *(Using(kind(indices, size), function) for kind in (SparsePattern, Plain)), inputs


def layer(**options):
    model = torch.nn.Sequential(torch.nn.Linear(8, 6, dtype=torch.float64))
    sparsify(model, 0.5, **options)
    weight, bias = model[0].weight.to_dense().detach(), model[0].bias.detach()
    return model, lambda x: x @ weight.T + bias, (randn(2, 3, 8),)


def dominant():
    return randn(8) + 9 * (SQUARE[0] == SQUARE[1])


def attend(p, q, k, v):
    return p.spmm(v, p.softmax(p.sddmm(q, k)))


def product(reduce):
    return lambda p, x, values: p.spmm(x, values, reduce)


CASES = {
    "csr": layer,
    "bsr": lambda: layer(layout=sg.sparse_bsr, blocksize=(2, 4)),
    "2:4": lambda: layer(layout=sg.sparse_semi_structured),
    "vector": lambda: on(EDGES, product("sum"), randn(7), randn(11)),
    "repeats": lambda: on(REPEATED, product("sum"), randn(7, 2, 3), randn(14)),
    "repeats by heads": lambda: on(
        REPEATED, lambda p, u, v: p.spmm(v, p.sddmm(u, v)), randn(5, 2, 3), randn(7, 2, 3)
    ),
    "mean": lambda: on(EDGES, lambda p, x: p.spmm(x, reduce="mean"), randn(7, 3)),
    "mean by heads": lambda: on(EDGES, product("mean"), randn(7, 2, 3), randn(11, 2)),
    "amax": lambda: on(EDGES, product("amax"), randn(7, 3), randn(11)),
    "amin by heads": lambda: on(EDGES, product("amin"), randn(7, 2, 3), randn(11, 2)),
    "attention": lambda: on(EDGES, attend, randn(5, 3), randn(7, 3), randn(7, 2)),
    "attention by heads": lambda: on(EDGES, attend, randn(5, 2, 3), randn(7, 2, 3), randn(7, 2, 4)),
    "solve": lambda: on(
        SQUARE, lambda p, v, b: p.solve(v, b), dominant(), randn(4, 2), size=(4, 4)
    ),
    "iterations": lambda: on(
        SQUARE,
        lambda p, v, b: p.solve(v, b, left=False, method="bicgstab", tolerance=1e-13),
        dominant(),
        randn(3, 4),
        size=(4, 4),
    ),
}


def eager(f, inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    y = f(*leaves)
    return y, torch.autograd.grad(y.sin().sum(), leaves)


def scalar(f, inputs):
    """As a function of one number for each input, which keeps higher derivatives few."""
    return lambda t: f(*(x + s * x.cos() for x, s in zip(inputs, t, strict=True))).sin().sum()


def derivatives(*transforms):
    def tool(f, inputs):
        g = scalar(f, inputs)
        for transform in transforms:
            g = transform(g)
        return g(inputs[0].new_zeros(len(inputs)))

    return tool


def dual(f, inputs):
    with torch.autograd.forward_ad.dual_level():
        y = f(torch.autograd.forward_ad.make_dual(inputs[0], inputs[0].cos()), *inputs[1:])
        return tuple(torch.autograd.forward_ad.unpack_dual(y))


def mapped(position):
    def tool(f, inputs):
        dims = [1 if i == position % len(inputs) else None for i in range(len(inputs))]
        batches = [
            x if dim is None else torch.stack([x, x + x.sin() / 3], 1)
            for x, dim in zip(inputs, dims, strict=True)
        ]
        return torch.func.vmap(f, in_dims=tuple(dims))(*batches)

    return tool


def checkpointed(f, inputs):
    return eager(lambda *x: torch.utils.checkpoint.checkpoint(f, *x, use_reentrant=False), inputs)


def vectorized(f, inputs):
    g, at = scalar(f, inputs), inputs[0].new_zeros(len(inputs))
    return torch.autograd.functional.hessian(g, at, vectorize=True)


rev, fwd = torch.func.jacrev, torch.func.jacfwd
TOOLS = {
    "eager": eager,
    "checkpoint": checkpointed,
    "dual": dual,
    "vectorized": vectorized,
    "vmap first": mapped(0),
    "vmap last": mapped(-1),
    "hessian": derivatives(rev, fwd),
    "forward twice": derivatives(fwd, fwd),
    "reverse over forward": derivatives(fwd, rev),
    "reverse thrice": derivatives(rev, rev, rev),
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("name", CASES)
def test_derivatives_are_those_of_whole_matrices(name, tool):
    ours, plain, inputs = CASES[name]()
    assert_close(TOOLS[tool](ours, inputs), TOOLS[tool](plain, inputs))


def saved_program(f, inputs):
    file = io.BytesIO()
    torch.export.save(torch.export.export(f, inputs), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


TRACERS = {
    "compile": lambda f, _: torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager"),
    "export": saved_program,
    "make_fx": lambda f, inputs: make_fx(f)(*inputs),
}


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", ["bsr", "2:4", "mean", "attention by heads", "iterations"])
def test_a_traced_module_runs_on_other_inputs(name, tracer):
    ours, plain, inputs = CASES[name]()
    traced = TRACERS[tracer](ours, tuple(2 * x for x in inputs))
    assert_close(eager(traced, inputs), eager(plain, inputs))
    if tracer != "compile":
        assert_close(dual(traced, inputs), dual(plain, inputs))


def test_the_default_backend_builds_a_new_pattern_at_each_call(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))  # Else an old graph may serve.
    first = SparseLinear(3, 4, sparsity=0.5, dtype=torch.float64)

    def network(kind, indices, x):
        p, h = kind(indices.flip(0), (len(x), len(x))), first(x).relu()
        return p.spmm(h, p.softmax(p.sddmm(h, h)), "amax")

    compiled = torch.compile(lambda *x: network(SparsePattern, *x), fullgraph=True, dynamic=True)
    for nodes, count in (9, 20), (9, 20), (6, 11):
        indices = torch.stack(torch.unravel_index(torch.randperm(nodes**2)[:count], (nodes, nodes)))
        x = randn(nodes, 3)
        results = compiled(indices, x), network(Plain, indices, x)
        assert_close(*((y, torch.autograd.grad(y.sum(), first.values)) for y in results))


@pytest.mark.parametrize("name", ["csr", "bsr", "mean", "amax", "attention by heads", "solve"])
def test_opcheck_passes_forward_and_backward(name):
    calls = {}

    class Noting(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.namespace == "sievegrad":
                calls[func] = args
            return func(*args, **kwargs or {})

    ours, _, inputs = CASES[name]()
    with Noting():
        eager(ours, inputs)
    assert len(calls) % 2 == 0 and calls

    def leaf(x):
        plain = x.detach().as_subclass(torch.Tensor).clone()
        return plain.requires_grad_(x.is_floating_point())

    for operator, arguments in calls.items():
        leaves = torch.utils._pytree.tree_map_only(torch.Tensor, leaf, arguments)
        torch.library.opcheck(operator, leaves)


@pytest.mark.parametrize("name", CASES)
def test_results_lie_in_pytorchs_memory_on_any_device(name, device):
    ours, plain, inputs = CASES[name]()
    if device != "cpu" and name == "solve":
        pytest.skip("LU runs on the CPU alone")
    y, grads = eager(ours.to(device), [x.to(device) for x in inputs])
    assert all(x.untyped_storage().resizable() and x.is_contiguous() for x in (y, *grads))
    assert_close((y, grads), eager(plain, inputs), check_device=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "name", ["repeats", "mean", "mean by heads", "attention by heads", "solve"]
)
def test_autocast_lowers_products_and_not_solves(name, dtype):
    ours, plain, inputs = CASES[name]()
    leaves = [x.float().requires_grad_() for x in inputs]
    with torch.autocast("cpu", dtype):
        y = ours(*leaves)
    assert y.dtype == (torch.float32 if name == "solve" else dtype)
    grads = torch.autograd.grad(y.float().sin().sum(), leaves)
    assert_close((y, grads), eager(plain, inputs), check_dtype=False, atol=0.06, rtol=0.06)


def test_ties_share_the_gradient_and_memory_follows_the_results():
    x = torch.tensor([2.0, 2, 1, 2, 0, 0, 2], requires_grad=True)
    SparsePattern(EDGES, SIZE).spmm(x, reduce="amax")[0].backward()
    assert_close(x.grad, torch.tensor([1.0, 0, 0, 1, 0, 0, 1]) / 3)
    full = SparsePattern(torch.ones(300, 300).nonzero().T, (300, 300))
    x = torch.randn(300, 256, requires_grad=True)
    full.spmm(x, reduce="amin")
    sg.reset_peak_memory_stats()
    before = sg.memory_stats()["allocated"]
    full.spmm(x, reduce="amin").sum().backward()
    assert sg.memory_stats()["peak"] - before < 300 * 300 * 256 * 4 / 20


@pytest.mark.parametrize("heads", [(), (2,)])
def test_a_row_that_is_masked_out_and_unused_has_no_gradient(heads):
    scores = randn(11, *heads)
    scores[EDGES[0] == 1] = -torch.inf
    weights = SparsePattern(EDGES, SIZE).softmax(scores.requires_grad_())
    for is_recorded in False, True:
        loss = weights[EDGES[0] != 1].square().sum()
        (grad,) = torch.autograd.grad(loss, scores, retain_graph=True, create_graph=is_recorded)
        assert grad.isfinite().all() and not grad[EDGES[0] == 1].any() and grad.any()


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("size, width", [((3, 4), 2), ((0, 4), 2), ((3, 0), 2), ((3, 4), 0)])
def test_nothing_may_be_empty_too(reduce, size, width):
    p = SparsePattern(torch.zeros(2, 0, dtype=torch.long), size)
    for heads in (), (2,):
        u, v = (randn(count, *heads, width).requires_grad_() for count in size)
        y = p.spmm(v, p.softmax(p.sddmm(u, v)), reduce)
        assert y.shape == u.shape and not y.any()
        assert not any(grad.any() for grad in torch.autograd.grad(y.sum(), (u, v)))


def test_a_solve_notices_new_values_and_keeps_no_input():
    p, plain, values, b = SparsePattern(SQUARE, (4, 4)), Plain(SQUARE, (4, 4)), dominant(), randn(4)
    for _ in range(2):
        assert_close(p.solve(values, b), plain.solve(values, b))
        values.data[0] += 1
    storage = weakref.ref(values.untyped_storage())
    del values
    assert storage() is None


def test_a_pattern_is_its_own_and_is_freed_with_its_module():
    indices, x = EDGES.clone(), randn(7, 20000)
    gc.collect()
    before = sg.memory_stats()["allocated"]
    p = SparsePattern(indices, SIZE)
    indices.zero_()
    for twin in p, copy.deepcopy(p), pickle.loads(pickle.dumps(p)), p.float():
        assert_close(twin.spmm(x), Plain(EDGES, SIZE).spmm(x))
    p.indices.data[0, 0] = 3
    assert p.spmm(x)[3].equal(x[6]) and sg.memory_stats()["allocated"] > before
    del p, twin
    gc.collect()
    assert sg.memory_stats()["allocated"] == before


def test_a_pattern_made_for_inference_trains():
    with torch.inference_mode():
        p = SparsePattern(EDGES + 0, SIZE)
        p.spmm(randn(7))
    assert eager(p.spmm, [randn(7)])[1][0].any()


MISUSES = {
    "must be transposed": lambda: SparsePattern(EDGES.T, SIZE),
    "Call long": lambda: SparsePattern(EDGES.float(), SIZE),
    "rows, columns": lambda: SparsePattern(EDGES, 5),
    r"indices\[1, 0\] is 6": lambda: SparsePattern(EDGES, (5, 6)).spmm(randn(6)),
    "is -1": lambda: SparsePattern(EDGES - 1, SIZE).spmm(randn(7)),
    "11 entries, but 10": lambda: SparsePattern(EDGES, SIZE).softmax(randn(10, 2)),
    "for 2 heads": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7, 2), randn(11, 2)),
    "not 'sum'": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7), reduce="max"),
    "3 of the entries repeat": lambda: SparsePattern(REPEATED, SIZE).spmm(randn(7), None, "mean"),
    "the same": lambda: SparsePattern(EDGES, SIZE).sddmm(randn(5, 2), randn(7, 3)),
    "float32": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7, 2, 1), randn(11, 2).float()),
    "are a str": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7), "mean"),
    "x is None": lambda: SparsePattern(EDGES, SIZE).spmm(None),
    "not a sievegrad.Tensor": lambda: SparsePattern(EDGES, SIZE).spmm(sg.ones(7)),
    "x is torch.int16": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7).short()),
    "on meta": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7).to("meta")),
    "to_dense": lambda: SparsePattern(EDGES, SIZE).spmm(randn(7, 2).to_sparse()),
    "square": lambda: SparsePattern(EDGES, SIZE).solve(randn(11), randn(5)),
    "takes functions": lambda: SparsePattern(SQUARE, (4, 4)).solve(
        dominant(), randn(4), method="cg", preconditioner=abs
    ),
    "for a constant": lambda: make_fx(lambda x: (2 * sg.from_torch(x)).to_torch())(randn(2)),
}


@pytest.mark.parametrize("text", MISUSES)
def test_misuse_names_its_cause(text):
    with pytest.raises(sg.Error, match=text):
        MISUSES[text]()


def test_what_watches_pytorch_sees_the_operator():
    model, _, (x,) = layer()
    with torch.profiler.profile() as profile:
        model(x).sum().backward()
    assert {"sievegrad::linear", "sievegrad::linear_backward"} <= {e.name for e in profile.events()}
    negated = torch.complex(x, x).conj().imag
    results = model(negated), model(-x)
    assert_close(*((y, torch.autograd.grad(y.sum(), model[0].values)) for y in results))
    assert model.to("meta")(x.to("meta")).shape == (2, 3, 6)


LAYOUTS = {
    "coo": {"layout": torch.sparse_coo},
    "rows": {"layout": torch.sparse_coo, "dense_dim": 1},
    "csr": {"layout": torch.sparse_csr},
    "csc": {"layout": torch.sparse_csc},
    "bsr": {"layout": torch.sparse_bsr, "blocksize": (2, 3)},
    "bsc": {"layout": torch.sparse_bsc, "blocksize": (2, 3)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_spmm_takes_either_librarys_matrix_under_torch_func(layout):
    dense = randn(4, 6) * torch.tensor([1, 0, 1, 1])[:, None] * (torch.arange(6) < 3)
    theirs, x = dense.to_sparse(**LAYOUTS[layout]), randn(2, 6, 3)
    for a in theirs, sg.from_torch(theirs):
        for tool in eager, TOOLS["hessian"], mapped(0):
            assert_close(tool(lambda x, a=a: spmm(a, x), [x]), tool(dense.matmul, [x]))
    (grad,) = torch.autograd.grad(spmm(theirs.requires_grad_(), x).sum(), theirs)
    stored = sg.from_torch(theirs)
    wanted = sg.from_torch(x.sum((0, 2)).expand(4, 6)).sparse_mask(stored)
    assert grad.layout == theirs.layout
    assert_close(grad.to_dense(), wanted.to_dense().to_torch())


def test_spmm_reads_unsorted_rows_and_takes_values_in_canonical_order():
    parts = torch.tensor([0, 2]), torch.tensor([1, 0]), torch.tensor([1.0, 10])
    a, x = torch.sparse_csr_tensor(*parts, (1, 2), check_invariants=False), torch.tensor([2.0, 3])
    assert spmm(a, x) == 23 and spmm(a, x, torch.tensor([1.0, 10])) == 32


def test_a_compiled_product_follows_our_matrix():
    a, x = sg.sparse.random((4, 6), 0.5, dtype=sg.float64), randn(6, 2)
    compiled = torch.compile(lambda x: spmm(a, x), fullgraph=True, backend="aot_eager")
    for _ in range(3):
        assert_close(eager(compiled, [x]), eager(a.to_dense().to_torch().matmul, [x]))
        a.values().mul_(2)
        assert_close(compiled(x), a.to_dense().to_torch() @ x)
        a.data = sg.sparse.random((4, 6), 0.5, dtype=sg.float64)


@pytest.mark.device
@pytest.mark.skipif(not sg.cuda.is_available(), reason="needs a GPU")
def test_a_cuda_graph_replays_a_layer_and_keeps_its_pattern():
    layer, other = (SparseLinear(64, 64, sparsity=0.9, device="cuda") for _ in range(2))
    x, graph = torch.randn(8, 64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        wanted = layer(2 * x)
        with torch.cuda.graph(graph):
            y = layer(x)
    x *= 2
    graph.replay()
    assert_close(y, wanted)
    with pytest.raises(sg.Error, match="CUDA graph"):
        layer.load_state_dict(other.state_dict())
