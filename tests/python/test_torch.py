import copy
import io

import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("sievegrad.torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* beta state", "ignore:Sparse invariant")


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_strided_memory_is_shared(dtype, device):
    theirs = torch.zeros(3, 4, dtype=dtype, device=device).T[::2]
    ours = sg.from_torch(theirs)
    ours[0] = 1
    assert theirs.sum() == 3 and ours.to_torch().data_ptr() == theirs.data_ptr()


def test_sparse_tensors_keep_their_stored_zeros(matrix, device):
    for x in (matrix.to(device), matrix.T.to(device)):
        theirs = x.to_torch()
        assert str(theirs.layout) == f"torch.{x.layout.name}"
        back = sg.from_torch(theirs.to_sparse_coo())
        assert back.nnz == 3 and back.equal(x)


@pytest.mark.parametrize("shape", [(7,), (5, 7), (2, 3, 7), (0, 7)])
def test_layer_gives_the_masked_dense_outputs_and_gradients(shape, device):
    ours = bridge.SparseLinear(7, 20, sparsity=0.9, dtype=torch.float64, device=device)
    weight, bias = ours.weight.to_dense().requires_grad_(), ours.bias.detach().requires_grad_()
    x = torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)
    got, want = ours(x), torch.nn.functional.linear(x, weight, bias)
    dx, dweight, dbias = torch.autograd.grad(want.sin().sum(), (x, weight, bias))
    grads = torch.autograd.grad(got.sin().sum(), (x, ours.values, ours.bias))
    torch.testing.assert_close((got, *grads), (want, dx, dweight[weight != 0], dbias))


@pytest.mark.parametrize("shape", [(3,), (3, 2), (2, 3, 2)])
def test_spmm_differentiates_twice(shape, matrix):
    x, values = (torch.randn(size, dtype=torch.float64, requires_grad=True) for size in (shape, 3))
    torch.testing.assert_close(bridge.spmm(matrix, x), matrix.to_dense().to_torch() @ x)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x, values: bridge.spmm(matrix, x, values), (x, values))


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc, torch.sparse_coo])
def test_spmm_gives_a_sparse_pytorch_leaf_its_gradient(layout):
    a = torch.tensor([[1.0, 0], [2, 3]]).to_sparse(layout=layout).requires_grad_()
    (grad,) = torch.autograd.grad(bridge.spmm(a, torch.tensor([5.0, 7])).sum(), a)
    assert grad.layout == layout and grad.to_dense().tolist() == [[5, 0], [5, 7]]


def test_state_dict_and_copies_carry_the_pattern():
    source, layer = bridge.SparseLinear(6, 5, sparsity=0.3), bridge.SparseLinear(6, 5, sparsity=0.8)
    x, file = torch.randn(2, 6), io.BytesIO()
    layer(x)
    torch.save(source.state_dict(), file)
    layer.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    for twin in (layer, copy.deepcopy(layer), copy.deepcopy(layer).double()):
        torch.testing.assert_close(twin(x.to(twin.values)).float(), source(x))


def test_damaged_indices_are_refused():
    layer = bridge.SparseLinear.from_weight(torch.ones(1, 2).to_sparse_csr())
    with pytest.raises(sg.Error, match="must ascend"):
        layer.load_state_dict(layer.state_dict() | {"col_indices": torch.tensor([1, 0])})
    assert layer(torch.ones(2)) == 2
    layer.col_indices[0] = 9
    with pytest.raises(IndexError, match="is 9"):
        layer(torch.ones(2))


def test_pytorch_notices_an_input_changed_in_place():
    x = torch.randn(2, 3)
    y = bridge.SparseLinear(3, 3, sparsity=0.5)(x)
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_layer_works_in_pytorchs_modes():
    model = torch.nn.Sequential(
        bridge.SparseLinear(8, 8, sparsity=0.5), torch.nn.ReLU(inplace=True)
    )
    x = torch.randn(2, 3, 8)
    with torch.autocast("cpu"):
        y = model(x)
    y.sum().backward()
    assert y.dtype == torch.bfloat16 and model[0].values.grad.dtype == torch.float32
    with torch.inference_mode():
        torch.testing.assert_close(model(x), y.float(), atol=0.05, rtol=0.05)


@pytest.mark.parametrize(
    "program",
    [
        lambda m, x: m.nn.functional.gelu(x).var(0).sum() + x.norm() + x.logsumexp(1).mean(),
        lambda m, x: m.nn.functional.layer_norm(x, (4,)).clamp(-1, 1).max(0).values.prod(),
        lambda m, x: m.nn.functional.cross_entropy(x[1:, None].squeeze(), m.tensor([0, 3])),
        lambda m, x: m.nn.functional.binary_cross_entropy(x.sigmoid(), x.detach().cos().abs()),
        lambda m, x: m.cat([x, x.mT.softmax(0).mT]).masked_fill(m.arange(4) > 2, 0).pow(3).std(),
    ],
)
def test_a_program_moves_over_by_changing_the_import(program):
    theirs = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    ours = sg.from_torch(theirs).requires_grad_()
    results = program(torch, theirs), program(sg, ours)
    for result in results:
        result.backward()
    torch.testing.assert_close(
        (results[1].to_torch(), ours.grad.to_torch()), (results[0], theirs.grad)
    )


@pytest.mark.device
@pytest.mark.skipif(not sg.cuda.is_available(), reason="needs a GPU")
def test_work_on_a_side_stream_stays_in_order():
    layer = bridge.SparseLinear(512, 512, sparsity=0.9, bias=False, device="cuda")
    busy, x = torch.randn(4096, 4096, device="cuda"), torch.zeros(64, 512, device="cuda")
    expected = layer(x + 1).detach()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):
            busy @ busy
        x += 1  # Still queued when our kernels are launched.
        assert sg.from_torch(x * 1).sum() == x.numel()
        assert sg.cuda.current_stream() == torch.cuda.current_stream().cuda_stream
        for _ in range(20):
            busy @ busy
        torch.testing.assert_close(layer(x * 2), expected * 2)
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("blocksize", [None, (1, 2)])
def test_spmm_is_not_misled_by_later_writes(blocksize):
    layout = torch.sparse_bsr if blocksize else torch.sparse_csr
    a = torch.tensor([[1.0, 2.0], [0.0, 3.0]]).to_sparse(layout=layout, blocksize=blocksize)
    x = torch.ones(2, requires_grad=True)
    y = bridge.spmm(a, x)
    a.values().mul_(5)
    y.sum().backward()
    assert x.grad.tolist() == [1, 5]


def test_shared_memory_cannot_be_resized_away():
    source = torch.ones(4, dtype=torch.bfloat16)
    ours = sg.from_torch(source)
    with pytest.raises(RuntimeError, match="resiz"):
        source.resize_(1 << 20)
    assert ours.sum() == 4


def test_a_pytorch_state_dict_loads():
    ours, theirs = sg.nn.Linear(2, 3), torch.nn.Linear(2, 3)
    ours.load_state_dict(theirs.state_dict())
    assert ours.weight.tolist() == theirs.weight.tolist()


@pytest.mark.parametrize(
    "name, options",
    [
        ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.2, "initial_accumulator_value": 0.3}),
        ("RMSprop", {"momentum": 0.5, "weight_decay": 0.2, "centered": True}),
    ],
)
def test_optimizers_match(name, options):
    def trained(library):
        x = library.tensor([1.0, -2.0], dtype=library.float64, requires_grad=True)
        optimizer = getattr(library.optim, name)([x], **options)
        for _ in range(5):
            optimizer.zero_grad()
            (x**3).sum().backward()
            optimizer.step()
        return x.tolist()

    assert trained(sg) == pytest.approx(trained(torch), rel=1e-12)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_our_gradcheck_finds_the_wrong_entry_of_a_pytorch_function(layout):
    from sievegrad.torch import gradcheck

    class Wrong(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad * torch.tensor([[1, 1], [-1, 1]])

    a = torch.tensor([[1.0, 0], [2, 3]]).double().to_sparse(layout=layout).requires_grad_()
    x = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda a, k, x: (torch.sparse.mm(a, x) ** k, a * 2), (a, 2, x))
    assert gradcheck(torch.nn.functional.dropout, x)
    with pytest.raises(sg.Error, match="uses input 0 itself"):
        gradcheck(lambda _: x * 2, x)
    (failure,) = gradcheck(lambda a: Wrong.apply(a.to_dense()), a, raise_exception=False).failures
    assert (failure.index, failure.diagnosis) == ((1, 0), "wrong sign")
