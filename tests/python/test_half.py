"""The half types, whose long sums stall or overflow unless they are kept in float32."""

import pickle

import pytest

import sievegrad as sg
from sievegrad.nn import functional

N = 3000
every_half = pytest.mark.parametrize("dtype", [sg.float16, sg.bfloat16], ids=str)


def firsts(x, *shape):
    return sg.zeros(*shape, dtype=sg.int64, device=x.device)


def present(x):
    return sg.masked.as_masked_tensor(x, x > 0)


def image(x):
    return x.reshape(1, 1, 50, -1)


def column(x):
    return x[:, None]


def one(x):
    """A single element, whose gradient is then the long sum."""
    return x[:1]


def adjacency(x):
    return column(x).to_sparse_csr()


PROGRAMS = {
    "sum": lambda x: x.reshape(10, 3, -1).sum((0, 2)),
    "mean": lambda x: (x * 100).mean(),
    "var": lambda x: (x * 100).var(),
    "norm": lambda x: (x * 100).norm(),
    "logsumexp": lambda x: x.logsumexp(0),
    "softmax": lambda x: x.softmax(0) * 1000,
    "cumsum": lambda x: x.cumsum(0),
    "dot": lambda x: x @ x,
    "einsum": lambda x: sg.einsum("i,j,j->", x / 64, x / 64, x),
    "expand": lambda x: one(x).expand(N) * x,
    "repeat": lambda x: one(x).repeat(N),
    "reuse": lambda x: sg.stack([x[:2]] * N),
    "index": lambda x: x[firsts(x, N)],
    "gather": lambda x: x.gather(0, firsts(x, N)),
    "index_add": lambda x: one(x).index_add(0, firsts(x, N), x),
    "scatter_add": lambda x: one(x).scatter_add(0, firsts(x, N), x),
    "scatter mean": lambda x: one(x).scatter_reduce(0, firsts(x, N), x * 100, "mean"),
    "embedding": lambda x: functional.embedding(firsts(x, N), column(x)),
    "bias": lambda x: functional.linear(column(x), column(one(x)), one(x)),
    "sparse bias": lambda x: functional.linear(column(x), adjacency(one(x)), one(x)),
    "addmm": lambda x: sg.addmm(column(one(x)), x[None] * 100, column(x), alpha=1e-3),
    "sparse addmm": lambda x: sg.addmm(column(one(x)), adjacency(x * 100).T, column(x), alpha=1e-3),
    "sampled_addmm": lambda x: sg.sparse.sampled_addmm(
        adjacency(one(x)), x[None] * 100, column(x), alpha=1e-3
    ),
    "duplicates": lambda x: sg.sparse_coo_tensor(firsts(x, 1, N), x, (1,)),
    "sparse sum": lambda x: adjacency(x).sum(0),
    "sparse mean": lambda x: adjacency(x * 100).mean(0),
    "sparse product": lambda x: adjacency(x).T @ column(x),
    "block product": lambda x: x.reshape(4, -1).to_sparse_bsr((2, 5)) @ x.reshape(-1, 4),
    "sparse by sparse": lambda x: adjacency(x).T @ adjacency(x),
    "sparse broadcast": lambda x: adjacency(x) * one(x),
    "sparse softmax": lambda x: sg.sparse.softmax(adjacency(x), 0) * 1000,
    "masked mean": lambda x: present(x * 100).mean().get_data(),
    "masked var": lambda x: present(x * 100).var().get_data(),
    "convolution": lambda x: functional.conv2d(image(x), image(x)[..., :2, :2], one(x)),
    "pooling": lambda x: functional.adaptive_avg_pool2d(image(x * 100), 1),
    "layer_norm": lambda x: functional.layer_norm(x * 100, (N,)) * x,
    "batch_norm": lambda x: functional.batch_norm(
        column(x * 100), None, None, one(x), one(x), True
    ),
    "mse_loss": lambda x: functional.mse_loss(x * 100, x),
    "cross_entropy": lambda x: functional.cross_entropy(x.reshape(-1, 2) * 256, firsts(x, N // 2)),
    "attention": lambda x: functional.scaled_dot_product_attention(
        column(one(x)), column(x), column(x * 100)
    ),
}


@every_half
@pytest.mark.parametrize("name", PROGRAMS)
def test_results_and_gradients_are_close_to_those_of_float64(name, dtype, device):
    data = (sg.rand(N, device=device) + 0.5).to(dtype)
    tolerance = 0.004 if dtype is sg.float16 else 0.03
    found = []
    for x in (data.double().requires_grad_(), data.requires_grad_()):
        y = PROGRAMS[name](x).to_dense()
        y.backward(sg.ones_like(y))
        assert y.dtype == x.grad.dtype == x.dtype
        found.append((y.detach().double(), x.grad.double()))
    for want, got in zip(*found, strict=True):
        assert (got - want).abs().max() <= tolerance * max(want.abs().max().item(), 1)


def peak_bytes(work, device):
    """The most memory that `work` holds at once, beyond what was in use before."""
    memory = sg if device == "cpu" else sg.cuda
    before = memory.memory_stats()["allocated"]
    memory.reset_peak_memory_stats()
    work()
    return memory.memory_stats()["peak"] - before


SINGLE_KERNELS = {
    "times a number": lambda x: x * 0.1,
    "number over": lambda x: 3 / x,
    "comparison": lambda x: x < 0.5,
    "exp": sg.exp,
    "silu": functional.silu,
    "leaky_relu": functional.leaky_relu,
    "tanh gelu": lambda x: functional.gelu(x, "tanh"),
    "sum": lambda x: x.sum(1),
    "mean": lambda x: x.mean(),
    "softmax": lambda x: x.softmax(1),
}


@every_half
@pytest.mark.parametrize("name", SINGLE_KERNELS)
def test_kernels_read_halves_without_a_float32_copy(name, dtype, device):
    x = (sg.rand(512, 512, device=device) + 0.25).to(dtype)
    call = SINGLE_KERNELS[name]
    assert peak_bytes(lambda: call(x), device) < 4 * x.numel()
    if name != "comparison":
        assert call(x).equal(call(x.float()).to(dtype))


@every_half
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "rsqrt", "erf", "log1p"])
def test_a_unary_gradient_is_one_kernel_that_rounds_once(name, dtype, device):
    x = (sg.rand(4096, device=device) + 0.25).to(dtype).requires_grad_()
    y, seed = getattr(sg, name)(x), sg.randn(4096, device=device).to(dtype)
    (recorded,) = sg.autograd.grad(y, x, seed, create_graph=True)
    assert peak_bytes(lambda: y.backward(seed), device) < 4 * x.numel()
    assert x.grad.equal(recorded)


def banded(x):
    rows = sg.arange(x.shape[-2], device=x.device)
    return ((rows[:, None] - rows).abs() < 3).to_sparse_csr()


def attend(x):
    return functional.scaled_dot_product_attention(x, x, x, attn_mask=banded(x))


FUSED_KERNELS = {
    "attention": attend,
    "layer_norm": lambda x: functional.layer_norm(x, x.shape[-1:]),
    "batch_norm": lambda x: functional.batch_norm(x, None, None, training=True),
    "convolution": lambda x: functional.conv1d(x, x[:2, :, :3], x[0, 0, :2]),
    "masked softmax": lambda x: present(x).softmax(-1).to_tensor(0),
    "masked log_softmax": lambda x: present(x).log_softmax(-1).to_tensor(0),
    "masked sum": lambda x: present(x).sum(-1).to_tensor(0),
    "masked amax": lambda x: present(x).amax(-1).to_tensor(0),
    "sparse softmax": lambda x: sg.sparse.softmax(x[0].to_sparse_csr(), 1).to_dense(),
    "cumsum": lambda x: x.cumsum(-1),
}


@every_half
@pytest.mark.parametrize("name", FUSED_KERNELS)
def test_fused_kernels_round_once_and_have_second_derivatives(name, dtype, device):
    call = FUSED_KERNELS[name]
    data = sg.randn(3, 6, 8, device=device).to(dtype)
    assert call(data).equal(call(data.float()).to(dtype))
    found = []
    for x in (data.double().requires_grad_(), data.requires_grad_()):
        (first,) = sg.autograd.grad(call(x).sin().sum(), x, create_graph=True)
        (second,) = sg.autograd.grad(first.sin().sum(), x)
        assert first.dtype == second.dtype == x.dtype
        found.append(first.detach().double())
    tolerance = 0.02 if dtype is sg.float16 else 0.15
    assert (found[1] - found[0]).abs().max() <= tolerance * max(found[0].abs().max().item(), 1)


@every_half
@pytest.mark.parametrize("name", ["attention", "layer_norm", "convolution"])
def test_fused_kernels_on_the_cpu_hold_no_float32_copy(name, dtype):
    x = sg.randn(256, 128, 64).to(dtype)
    assert peak_bytes(lambda: FUSED_KERNELS[name](x), "cpu") < 5 * x.numel()


def test_a_number_takes_no_memory(device):
    x = sg.rand(1024, device=device)
    result = peak_bytes(x.clone, device)
    for call in (lambda: x * 2, lambda: 1 - x, lambda: x**3, lambda: sg.maximum(x, 0.5)):
        assert peak_bytes(call, device) == result
    chosen = x > 0.5
    assert peak_bytes(lambda: sg.where(chosen, x, 0), device) == result
    assert peak_bytes(lambda: sg.where(chosen, 1.0, 0), device) == result


@every_half
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "pow", "maximum", "remainder"])
@pytest.mark.parametrize("half_shape", [(300, 3), (3,)])
def test_a_half_meets_float32_as_its_float32_copy_would(name, half_shape, dtype, device):
    half = (sg.rand(half_shape, device=device) + 0.5).to(dtype).requires_grad_()
    single = (sg.rand(300, 3, device=device) + 0.5).requires_grad_()
    call, seed = getattr(sg, name), sg.randn(300, 3, device=device)
    for order in (1, -1):
        got, want = (call(*(x, single)[::order]) for x in (half, half.float()))
        assert got.dtype == sg.float32 and got.equal(want)
        gradients = [sg.autograd.grad(y, (half, single), seed) for y in (got, want)]
        assert all(a.dtype == b.dtype and a.equal(b) for a, b in zip(*gradients, strict=True))


@every_half
def test_master_values_resume_to_the_same_bits_through_rewiring(dtype, device):
    def make():
        options = {"layout": sg.sparse_bsr, "blocksize": (2, 2), "device": device, "dtype": dtype}
        layer = sg.nn.SparseLinear(8, 8, sparsity=0.5, **options)
        optimizer = sg.optim.Adam(layer.parameters(), lr=1e-4)
        return layer, optimizer, sg.sparsity.SET(layer, optimizer, interval=4)

    def descend(layer, optimizer, schedule):
        for _ in range(10):
            optimizer.zero_grad()
            layer(sg.ones(8, dtype=dtype, device=device)).sum().backward()
            optimizer.step()
            schedule.step()
        return optimizer.state[layer.weight]["master"]

    run = make()
    descend(*run)
    saved = pickle.dumps(([part.state_dict() for part in run], sg.get_rng_state()))
    master = descend(*run)
    assert master.dtype == sg.float32 and master.to(dtype).equal(run[0].weight)
    assert not master.equal(run[0].weight.float())

    resumed, (states, random_state) = make(), pickle.loads(saved)
    for part, state in zip(resumed, states, strict=True):
        part.load_state_dict(state)
    sg.set_rng_state(random_state)
    assert descend(*resumed).equal(master)


def test_master_values_yield_to_shared_memory_and_leave_with_the_dtype():
    layer = sg.nn.Linear(1, 1, dtype=sg.float16)
    optimizer = sg.optim.SGD(layer.parameters(), lr=2**-12)
    layer.bias.sum().backward()
    optimizer.step()
    layer.bias.detach().numpy()[0] = 3
    optimizer.step()
    assert optimizer.state[layer.bias]["master"].item() == 3 - 2**-12
    layer.float().bias.sum().backward()
    optimizer.step()
    assert "master" not in optimizer.state[layer.bias]
