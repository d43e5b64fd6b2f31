import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.export import Dim, ExportError, export
from sievegrad.nn import functional as F

LAYOUTS = ["coo", "csr", "csc", "bsr", "bsc", "semi_structured"]


def random(rows, layout="csr", density=0.5, columns=8):
    blocksize = (2, 4) if layout in ("bsr", "bsc") else None
    kind = getattr(sg, f"sparse_{layout}")
    return sg.sparse.random((rows, columns), density, layout=kind, blocksize=blocksize)


def holed(x):
    return sg.masked.as_masked_tensor(x, x.with_values(sg.rand(x.nnz) < 0.6))


def assert_replays(function, program, *args):
    got, want = program.module()(*args), function(*args)
    assert (got.layout, got.dtype) == (want.layout, want.dtype)
    assert sg.equal(got, want)


def test_the_listing_shows_types_and_the_users_operations():
    def layer(a, x):
        return sg.relu(a.to_sparse_csc() @ x[:, 1:]).mean(1, keepdim=True)

    a = sg.sparse_csr_tensor(*(sg.tensor(i).int() for i in ([0, 1, 1], [2])), [5.0], (2, 3))
    program = export(layer, (a, holed(sg.ones(3, 4))))
    assert str(program).splitlines()[1:-1] == [
        "  input a: f32[2, 3]:sparse_csr{index=i32, stored=s0}",
        "  input x: f32[3, 4]:masked",
        "  %0: f32[2, 3]:sparse_csc{index=i32, stored=s1} = to_sparse(a, layout=sparse_csc)",
        "  %1: f32[3, 3]:masked = index(x, slice=:, slice=1:)",
        "  %2: f32[2, 3]:masked = matmul(%0, %1)",
        "  %3: f32[2, 3]:masked = relu(%2)",
        "  %4: f32[2, 1]:masked = mean(%3, dims=[1], keepdim=true)",
        "  return %4",
    ]
    drawing = program.to_dot()
    assert drawing.startswith("digraph") and drawing.count("->") == 7
    assert "step0 -> step2 [style=dashed]" in drawing and "step1 -> step2 [style=solid]" in drawing


def test_the_signature_has_every_part_of_a_type():
    x = sg.ones(3, 4, 6, 5).to_sparse(layout=sg.sparse_bsr, blocksize=(2, 3), dense_dim=1)
    signature = export(lambda x: -x, (x,), [{0: "b"}]).graph_signature
    spec = signature.input_specs[0]
    assert spec.type == (
        "f32[b, 4, 6, 5]:sparse_bsr{block=2x3, batch=1, dense=1, index=i64, stored=s0}"
    )
    assert (spec.name, spec.role, spec.layout) == ("x", "input", sg.sparse_bsr)
    assert (spec.shape, spec.batch_dim, spec.dense_dim) == (("b", 4, 6, 5), 1, 1)
    assert (spec.blocksize, spec.index_dtype, spec.is_masked) == ((2, 3), sg.int64, False)
    assert signature.output_specs[0].type == spec.type


def test_a_module_trains_through_its_program():
    model = sg.nn.Sequential(sg.nn.SparseLinear(8, 6, sparsity=0.5), sg.nn.Tanh())
    program = export(model, (sg.randn(4, 8),), {"input": {0: "batch"}})
    assert [spec.role for spec in program.graph_signature.input_specs[1:]] == ["parameter"] * 2
    model[0].weight.data = random(6, density=0.3)
    x = sg.randn(7, 8)
    program.module()(x).sum().backward()
    (want,) = sg.autograd.grad(model(x).sum(), [model[0].weight])
    assert sg.equal(program.captured["0.weight"].grad, want)
    model.double()
    with pytest.raises(ExportError, match=r"\(0\.weight\) is f64"):
        program.module()(x)


def test_the_replay_has_second_derivatives():
    program = export(lambda a, x: sg.tanh(a @ x), (random(4).double(), sg.randn(8, 2).double()))
    inputs = [x.double().requires_grad_() for x in (random(4, density=0.3), sg.randn(8, 2))]
    assert sg.autograd.gradgradcheck(program.module(), inputs)


@pytest.mark.parametrize(
    "build, shape",
    [
        (lambda: sg.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (5, 8)),
        (lambda: sg.nn.GRUCell(8, 4), (8,)),
        (lambda: sg.nn.Sequential(sg.nn.Conv2d(1, 2, 3), sg.nn.BatchNorm2d(2)), (1, 6, 6)),
        (lambda: sg.nn.Sequential(sg.nn.MaxPool2d(2), sg.nn.Flatten()), (1, 6, 6)),
    ],
)
def test_layers_take_a_dynamic_batch(build, shape):
    model = build().eval()
    program = export(model, (sg.randn(3, *shape),), [{0: "n"}])
    assert program.graph_signature.output_specs[0].shape[0] == "n"
    assert_replays(model, program, sg.randn(4, *shape))


@pytest.mark.parametrize(
    "function, shape",
    [
        (lambda x: x.reshape(x.shape[0], 2, -1), ("n", 2, 4)),
        (lambda x: x.view(-1, 2), ("n * 4", 2)),
        (lambda x: sg.cat([x, x]).t(), (8, "n + n")),
        (lambda x: sg.stack([x, x], 1).flatten(0, 1), ("n * 2", 8)),
        (lambda x: x.sum(0) / x.shape[0] + x.numel(), (8,)),
        (lambda x: sg.arange(x.size(0))[:, None] * x, ("n", 8)),
        (lambda x: sg.ones(x.shape[0] + 1, 1).expand(-1, 3), ("n + 1", 3)),
        (lambda x: x[: x.shape[0] // 2, -1], ("u0",)),
        (lambda x: x.max(0).values, (8,)),
        (lambda x: sg.sparse.eye(x.shape[0]) @ x, ("n", 8)),
        (lambda x: sg.eye(3, x.shape[0]), (3, "n")),
        (lambda x: x.narrow(0, 1, x.shape[0] - 1), ("n - 1", 8)),
        (lambda x: x.select(0, x.shape[0] - 1), (8,)),
        (lambda x: x.split([1, x.shape[0] - 1])[1], ("u1", 8)),
        (lambda x: sg.nn.attention.causal_mask(x.shape[0]), ("n", "n")),
        (lambda x: sg.nn.attention.sliding_window_mask(x.shape[0], 2), ("n", "n")),
        (lambda x: F.one_hot(x.argmax(0), x.shape[0]), (8, "n")),
        (lambda x: F.conv2d(sg.ones(1, 1, 9, 9), x[None, None]), ("u0", "u1", "u2", "u3")),
        (lambda x: x[x > 0], ("u0",)),
        (lambda x: x.nonzero(), ("u0", 2)),
        (lambda x: x.round().unique(), ("u0",)),
        (lambda x: x.topk(2).values, ("n", 2)),
        (lambda x: x.chunk(2, 1)[1], ("n", 4)),
        (lambda x: x[sg.tensor([0, 0, 1])], (3, 8)),
        (lambda x: F.pad(x, (1, 1)), ("u0", "u1")),
        (lambda x: x.relu().to_sparse_csr().values(), ("s0",)),
    ],
)
def test_sizes_stay_symbolic(function, shape):
    program = export(function, (sg.randn(4, 8),), {"x": {0: Dim("n")}})
    assert program.graph_signature.output_specs[0].shape == shape
    for rows in (2, 7):
        assert_replays(function, program, sg.randn(rows, 8))


def test_relations_between_sizes_are_checked():
    def weighted(a, w, x):
        return a.with_values(w) @ x[1:]

    n = Dim("n", min=2, max=9)
    shapes = {"a": {1: n, "stored": "e"}, "w": ["e"], "x": {0: n + 1}}
    run = export(weighted, (random(2), sg.ones(8), sg.ones(9)), shapes).module()
    assert run(random(2, columns=4), sg.ones(4), sg.ones(5)).sum().item() == 4
    with pytest.raises(ExportError, match=r"input 1 \(w\) is f32\[5\].* f32\[e\] where e = 4"):
        run(random(2, columns=4), sg.ones(5), sg.ones(5))
    with pytest.raises(ExportError, match=r"\(x\) is f32\[4\].*\[n \+ 1\] where n = 4"):
        run(random(2, columns=4), sg.ones(4), sg.ones(4))
    with pytest.raises(ExportError, match=r"requires n <= 9 .* n = 10"):
        run(random(2, columns=10), sg.ones(10), sg.ones(11))


def test_a_branch_on_a_size_becomes_a_condition():
    def function(a):
        return a.sum() / a.nnz if a.nnz > 4 else a.sum()

    program = export(function, (random(2),))
    assert "require s0 > 4" in str(program)
    assert_replays(function, program, random(2, density=1))
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(ExportError, match=rf"s0 > 4 at .*test_export.py:{line}, .* s0 = 4"):
        program.module()(random(2, density=0.25))


@pytest.mark.parametrize(
    "function", [lambda x: x * len(x), lambda x: x * x.shape[0] ** 0.5, lambda x: sg.ones(4) @ x]
)
def test_a_dynamic_size_cannot_be_fixed(function):
    with pytest.raises(ExportError, match=r"n is declared dynamic.*test_export.py"):
        export(function, (sg.ones(4, 2),), [{0: "n"}])


@pytest.mark.parametrize(
    "shapes, message",
    [
        ({"z": {0: "n"}}, "the arguments are x, y"),
        ({"x": {2: "n"}}, "dimension"),
        ({"x": {0: 3}}, "to a name or to a Dim"),
        ({"x": {0: "a b"}}, "a name of letters"),
        ({"x": {"stored": "n"}}, "no stored count"),
        ({"x": {0: "n"}, "y": {0: "n"}}, "y has the size 5"),
        ({"x": {0: 2 * Dim("n")}}, "x has the size 3"),
        ({"x": {0: Dim("n", max=2)}}, "bounds"),
        ("x", "not a dict or list"),
    ],
)
def test_bad_dynamic_shapes(shapes, message):
    with pytest.raises(sg.Error, match=message):
        export(lambda x, y: x, (sg.ones(3), sg.ones(5)), shapes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mask", [lambda x: x, holed], ids=["plain", "masked"])
@pytest.mark.parametrize("rows", [4, 6], ids=["given", "symbolic"])
def test_parts_under_tracing(layout, mask, rows):
    def doubled(x):
        description, parts = sg.to_parts(x)
        return sg.from_parts(description, [*parts[:-1], parts[-1] * 2])

    program = export(doubled, (mask(random(4, layout)),), None if rows == 4 else [{0: "n"}])
    assert re.findall(r"= (\w+)\(", str(program)) == ["to_parts", "mul", "from_parts"]
    density = 0.5 if layout == "semi_structured" else 0.75
    assert_replays(doubled, program, mask(random(rows, layout, density)))


@pytest.mark.parametrize(
    "other",
    [
        lambda: random(4, "csc"),
        lambda: random(6),
        lambda: random(4).double(),
        lambda: holed(random(4)),
        lambda: sg.ones(4, 8),
    ],
)
def test_another_type_is_refused(other):
    run = export(lambda k, data: data["a"] * k, (2, {"a": random(4)})).module()
    with pytest.raises(ExportError, match=r"\(data.a\) is .*exported as f32\[4, 8\]:sparse_csr"):
        run(2, {"a": other()})


def test_nested_arguments_and_results():
    def function(pair, k):
        return {"top": pair[0].sort(), "rest": [pair[1] * k, None]}

    x = sg.tensor([2.0, 1.0])
    run = export(function, ((x, x), 3)).module()
    result = run((x, -x), 3)
    assert result["top"].indices.tolist() == [1, 0]
    assert (result["rest"][0].tolist(), result["rest"][1]) == ([-6, -3], None)
    with pytest.raises(ExportError, match="k is 4, but was exported as 3"):
        run((x, x), 4)
    with pytest.raises(ExportError, match="the result is a Box"):
        export(dataclasses.make_dataclass("Box", ["x"]), (x,))


def test_writes_randomness_and_no_grad_are_repeated():
    total = sg.zeros(3)

    def function(x):
        y = sg.tensor([1.0, 2.0, 3.0])
        y += F.dropout(x) + sg.randn(3)
        y[sg.tensor([0])] = x[1]
        y.tanh_()
        with sg.no_grad():
            total.add_(x)
            scale = x.exp()
        return y * scale

    def outcome(run):
        sg.manual_seed(1)
        x = sg.tensor([0.1, 0.2, 0.3], requires_grad=True)
        total.zero_()
        (run(x) + run(x)).sum().backward()
        return x.grad.tolist(), total.tolist()

    assert outcome(export(function, (sg.ones(3),)).module()) == outcome(function)


def test_contiguous_may_copy_on_replay_alone():
    def function(x):
        x.contiguous().add_(1)
        return x.clone()

    run = export(function, (sg.zeros(2, 2),)).module()
    assert (run(sg.zeros(2, 2)).sum().item(), run(sg.zeros(2, 2).t()).sum().item()) == (4, 0)


def test_a_view_that_would_copy_is_refused_on_replay_too():
    run = export(lambda x: x.view(-1).add_(1), (sg.zeros(2, 2),)).module()
    with pytest.raises(sg.ShapeError, match="without a copy"):
        run(x=sg.zeros(2, 2).t())


def test_a_stored_count_serves_wherever_an_integer_does():
    def function(a):
        n = a.nnz
        numbers = [abs(n), *divmod(n, 3), round(n), +n, n >> 1, n & 3, int(f"{n:d}"), np.sqrt(n)]
        return a.sum() * sum(numbers) + sg.tensor([n]) + sg.tensor(np.arange(n)).sum()

    assert_replays(function, export(function, (random(2),)), random(2))


def test_composed_operations_are_one_step():
    program = export(lambda x: F.gelu(x, "tanh").max(1).values, (sg.ones(2, 3),))
    assert re.findall(r"= (\w+)\(", str(program)) == ["gelu", "max"]


class Negate(sg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return -x


def swallowing(x):
    try:
        return x * float(x[0])
    except Exception:
        return x


def writing_to_an_array(x):
    array = np.zeros(2, "f4")
    shared = sg.from_numpy(array)
    array[0] = 1
    return x + shared


@pytest.mark.parametrize(
    "function, name",
    [
        (lambda x: x if x.sum() > 0 else -x, "item"),
        (lambda x: sg.zeros(x.sum().long()), "item"),
        (swallowing, "item"),
        (lambda x: sg.from_numpy(x.numpy()), "numpy"),
        (lambda x: sg.from_dlpack(x), "__dlpack__"),
        (lambda x: x * sg.equal(x, x), "equal"),
        (lambda x: x * len(str(x)), "to_string"),
        (lambda x: Negate.apply(x), "Negate"),
        (lambda x: x.requires_grad_().sum().backward(), "backward"),
        (lambda x: x.is_contiguous(), "is_contiguous"),
        (lambda x: x.grad, "grad"),
        (lambda x: setattr(x, "data", -x), "data"),
        (lambda x: sg.sparsity.prune(x[None], 0.5), "prune"),
        (lambda x: sg.manual_seed(0), "manual_seed"),
        (lambda x: sg.from_numpy(np.zeros(2, "f4")).add_(x), "add_"),
        (writing_to_an_array, "add"),
        (lambda x: sg.linalg.solve(sg.eye(2), x, method="cg", preconditioner=sg.neg), "solve"),
        (lambda x: export(sg.neg, (x,)), "export"),
    ],
)
def test_what_would_escape_is_refused_by_name_and_place(function, name):
    with pytest.raises(ExportError, match=rf"{name}: .*test_export.py:\d+"):
        export(function, (sg.ones(2),))
    assert (sg.ones(2) + 1).tolist() == [2, 2]


def test_a_caught_error_is_control_flow():
    def function(a):
        try:
            return sg.linalg.inv(a)
        except sg.Error:
            return a

    with pytest.raises(ExportError, match=r"caught an error from linalg\.inv"):
        export(function, (sg.zeros(2, 2),))


def test_a_module_may_not_replace_its_state():
    class Counter(sg.nn.Module):
        def __init__(self):
            super().__init__()
            self.total = sg.zeros(1)

        def forward(self, x):
            self.total = self.total + x
            return self.total

    with pytest.raises(ExportError, match="assigns a new tensor to total"):
        export(Counter(), (sg.ones(1),))


@pytest.mark.parametrize("read", [sg.Tensor.numpy, np.asarray, np.from_dlpack, sg.Tensor.tolist])
def test_another_thread_cannot_read_an_arguments_values(read):
    with ThreadPoolExecutor(1) as pool, pytest.raises(ExportError, match="another thread"):
        export(lambda x: x + sg.tensor(pool.submit(read, x).result()), (sg.ones(2),))


def test_a_loader_may_fill_the_next_batch_meanwhile():
    ring, weight = sg.ones(2, 3), sg.full((3,), 2.0)
    with ThreadPoolExecutor(1) as pool:

        def function(x):
            pool.submit(lambda: ring[1].fill_(5)).result()
            return x * weight

        program = export(function, (ring[0],))
    assert program.module()(ring[1]).tolist() == [10, 10, 10]
