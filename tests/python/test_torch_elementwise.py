"""Elementwise functions against PyTorch's, above all at awkward numbers."""

import math
import operator

import numpy as np
import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")

ORDINARY = [-40.3, -6.5, -2.5, -0.9, -0.3, -1e-3, 1e-3, 0.2, 0.5, 0.999, 1.5, 2.7, 7.2, 90.1]
AWKWARD = [-math.inf, -3.0, -1.0, -0.0, 0.0, 1.0, 3.0, 6.0, math.inf, math.nan]
INTEGERS = [-128, -7, -1, 0, 1, 2, 5, 9, 64, 127]
TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 2e-3, "bfloat16": 2e-2}

UNARY = "frac exp2 log2 log10 acos acosh deg2rad rad2deg erfc erfinv lgamma digamma sinc logit"
ACTIVATIONS = "logsigmoid softsign mish hardsigmoid hardswish hardtanh relu6 elu celu selu"
BINARY = "atan2 hypot logaddexp xlogy fmod fmax fmin"


def find(library, name):
    return getattr(library.nn.functional if name in ACTIVATIONS.split() else library, name)


def outcome(library, call, operands, dtype, order):
    """The result, and then its derivatives in each operand, order by order."""
    kind = getattr(library, dtype)
    leaves = [library.tensor(x, dtype=kind, requires_grad=order > 0) for x in operands]
    found = [call(library, *leaves)]
    latest = found[0]
    for _ in range(order):
        if not latest.requires_grad:
            found += [library.zeros_like(x) for x in leaves]
            continue
        grads = library.autograd.grad(latest.sum(), leaves, create_graph=True, allow_unused=True)
        found += [
            library.zeros_like(x) if g is None else g for x, g in zip(leaves, grads, strict=True)
        ]
        latest = found[-len(leaves)]
    return found


def assert_agrees(call, *operands, dtype="float64", order=0):
    ours, theirs = (outcome(library, call, operands, dtype, order) for library in (sg, torch))
    for got, want in zip(ours, theirs, strict=True):
        assert (got.dtype.name, got.shape) == (str(want.dtype)[len("torch.") :], want.shape)
        bound = TOLERANCES.get(got.dtype.name, 0)
        if bound:
            got, want = got.detach().double().numpy(), want.detach().double().numpy()
            np.testing.assert_allclose(got, want, rtol=bound, atol=bound / 10)
        else:
            assert got.tolist() == want.tolist()


def pairs(numbers, others=None):
    return [[a] for a in numbers], others or numbers


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", f"{UNARY} {ACTIVATIONS}".split())
def test_the_values_of_a_function_of_one_tensor(name, dtype):
    for numbers in ORDINARY + AWKWARD, []:
        assert_agrees(lambda T, x: find(T, name)(x), numbers, dtype=dtype)


@pytest.mark.parametrize("name", f"{UNARY} {ACTIVATIONS}".split())
def test_the_gradients_of_a_function_of_one_tensor(name):
    # PyTorch rounds these two slopes to float32, or sums too few terms for float64.
    dtype = "float32" if name in ("hardsigmoid", "digamma") else "float64"
    assert_agrees(lambda T, x: find(T, name)(x), ORDINARY, dtype=dtype, order=1)
    if name != "digamma":
        assert_agrees(lambda T, x: find(T, name)(x), AWKWARD[1:-2], dtype=dtype, order=1)


@pytest.mark.parametrize("name", UNARY.split()[1:])
def test_integers_become_float32(name):
    assert_agrees(lambda T, x: find(T, name)(x), [0, 1, 2, 9], dtype="int32")


def test_special_functions_keep_their_digits_at_the_ends():
    y = sg.tensor([1e-300, -1e-9, 0.5, 1 - 1e-9, 1 - 2**-53], dtype=sg.float64)
    np.testing.assert_allclose(y.erfinv().numpy(), y.to_torch().erfinv().numpy(), rtol=1e-13)
    x = sg.tensor([-1e-12, 1e-12, 1e15, -1e6 - 0.25], dtype=sg.float64)
    np.testing.assert_allclose(x.digamma().numpy(), x.to_torch().digamma().numpy(), rtol=1e-12)


def test_sinc_is_smooth_at_zero():
    _, slope, curvature = outcome(sg, lambda T, x: x.sinc(), [[0.0, 1e-9]], "float64", 2)
    assert slope.tolist() == pytest.approx([0, -1e-9 * math.pi**2 / 3], abs=0)
    assert curvature.tolist() == pytest.approx([-(math.pi**2) / 3] * 2)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", BINARY.split())
def test_the_values_of_a_function_of_two_tensors(name, dtype):
    assert_agrees(lambda T, a, b: find(T, name)(a, b), *pairs(ORDINARY + AWKWARD), dtype=dtype)


@pytest.mark.parametrize("name", BINARY.split())
def test_the_gradients_of_a_function_of_two_tensors(name):
    others = [1.3, 0.4, 55.0] if name == "xlogy" else [1.3, -0.4, 55.0]
    assert_agrees(lambda T, a, b: find(T, name)(a, b), *pairs(ORDINARY, others), order=2)


def test_gradients_where_an_operand_is_zero():
    assert_agrees(lambda T, a, b: T.xlogy(a, b), [0.0, 0.0, 0.0], [2.0, 0.0, -1.0], order=1)
    assert_agrees(lambda T, a: T.xlogy(a, 0) + T.xlogy(2, a + 1), [0.0], order=1)
    assert_agrees(lambda T, a, b: T.atan2(a, b), [0.0, 0.0], [0.0, -1.0], order=1)
    found = outcome(sg, lambda T, a, b: T.hypot(a, b), [[0.0], [0.0]], "float32", 2)
    assert [x.item() for x in found[:3]] == [0, 0, 0]


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "bool"])
@pytest.mark.parametrize("name", ["and_", "or_", "xor", "lshift", "rshift"])
def test_operators_on_bits(name, dtype):
    apply, numbers = getattr(operator, name), [abs(n) if dtype == "uint8" else n for n in INTEGERS]
    if dtype == "bool" and name.endswith("shift"):
        with pytest.raises(sg.DTypeError, match="bits of integers"):
            apply(sg.tensor([True]), sg.tensor([True]))
        return
    assert_agrees(lambda T, a, b: apply(a, b), *pairs(numbers), dtype=dtype)
    assert_agrees(lambda T, a: apply(~a, 3) + apply(5, a), numbers, dtype=dtype)


@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize("mode", [None, "trunc", "floor"])
def test_rounded_division(mode, dtype):
    operands = pairs(INTEGERS, [-3, -1, 2, 7])
    assert_agrees(lambda T, a, b: T.div(a, b, rounding_mode=mode), *operands, dtype=dtype)
    assert_agrees(lambda T, a, b: a.fmod(b), *operands, dtype=dtype)
    if mode:
        assert_agrees(lambda T, a: a.div_(-3, rounding_mode=mode), INTEGERS, dtype=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "call",
    [
        lambda T, a, b: T.isclose(a, b, 0.3, 0.1),
        lambda T, a, b: a.isclose(b, equal_nan=True),
        lambda T, a, b: T.isin(a, b[::2]),
        lambda T, a, b: T.isin(a, b[1::2], invert=True),
        lambda T, a, b: T.isin(a, b[:0]) | T.isin(a, 3) | T.isin(0.25, b),
        lambda T, a, b: T.logical_xor(a, b),
        lambda T, a, b: T.isposinf(a) ^ T.isneginf(b),
        lambda T, a, b: T.clamp(a, b, b.flip(0)),
        lambda T, a, b: a.clamp_min(b).clamp_max(2),
        lambda T, a, b: a.masked_fill(b > 0, b[0]),
        lambda T, a, b: T.logit(a, 0.01),
    ],
)
def test_comparing_and_choosing(call, dtype):
    assert_agrees(call, *pairs(ORDINARY + AWKWARD), dtype=dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "call",
    [
        lambda T, a, b: T.lerp(a, b, 0.3) + a.lerp(b, 1),
        lambda T, a, b: T.lerp(a, b, b.sigmoid()),
        lambda T, a, b: T.addcmul(a, b, b.sum().double(), value=0.5),
        lambda T, a, b: T.addcdiv(a.sum().double(), a, b, value=-2),
    ],
)
def test_mixing_three_operands(call, dtype):
    order = 2 if dtype == "float64" else 0
    assert_agrees(call, *pairs([0.5, 1.25, 3.0], [-8.0, 0.25, 2.0]), dtype=dtype, order=order)


@pytest.mark.parametrize(
    "write",
    [
        lambda T, y, b: y.pow_(b),
        lambda T, y, b: y.atan2_(b).hypot_(b),
        lambda T, y, b: y.lerp_(b, b / 4),
        lambda T, y, b: y.clamp_(max=b).clamp_min_(0.7),
        lambda T, y, b: y.masked_fill_(b > 1, b[0]),
        lambda T, y, b: y.fmod_(0.4).log2_().cumsum_(1),
        lambda T, y, b: y.fill_diagonal_(3),
        lambda T, y, b: T.nn.functional.elu(y.sub_(1), 2, inplace=True),
        lambda T, y, b: T.nn.Hardswish(inplace=True)(y),
    ],
)
def test_a_twin_writes_through_a_view_and_has_the_gradient(write):
    def call(T, a, b):
        whole = a * 1
        part = whole[1:]
        assert write(T, part, b) is part
        return whole.square()

    assert_agrees(call, [[0.3, 0.9], [1.1, 0.6], [1.9, 2.3]], [0.8, 1.7], order=1)


@pytest.mark.parametrize("shape", [(7, 2), (6, 2), (2, 5), (3, 3, 3), (0, 2)])
def test_a_diagonal_wraps_in_a_tall_matrix(shape):
    assert_agrees(lambda T: T.zeros(shape).fill_diagonal_(2, wrap=True))


@pytest.mark.parametrize(
    "name, settings",
    [
        *(
            (name, ())
            for name in ["Softsign", "LogSigmoid", "Mish", "SELU", "Hardswish", "ReLU6", "GLU"]
        ),
        ("Softplus", (2, 3)),
        ("ELU", (0.3,)),
        ("CELU", (2.0,)),
        ("Hardtanh", (-2, 0.25)),
    ],
)
def test_activation_modules(name, settings):
    assert_agrees(lambda T, x: getattr(T.nn, name)(*settings)(x), ORDINARY, order=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda T, x: x.sum(0, dtype=T.int32),
        lambda T, x: x.long().mean(axis=1, keepdims=True, dtype=T.float64),
        lambda T, x: T.prod(x, 1, dtype=T.float16),
        lambda T, x: x.float().norm(1, dtype=T.float64) + T.linalg.vector_norm(x, dtype=T.float64),
        lambda T, x: x.softmax(1, T.float32),
        lambda T, x: x.cumsum(axis=0, dtype=T.int8),
        lambda T, x: x.std(axis=0, keepdims=True) + x.max(axis=0).values + T.argsort(x, axis=1),
        lambda T, x: T.linspace(0, 10, 4, dtype=T.int64),
        lambda T, x: T.linspace(x[0, 0], -1, 6),
        lambda T, x: T.linspace(0, 1, 0),
        lambda T, x: T.logspace(-1, 3, 5, base=2),
        lambda T, x: T.tensor([[x[0, 0].float(), 2], [True, x[1, :1].half()]]),
        lambda T, x: T.tensor([x[0, 0].int(), x[0, 1].int()]),
        lambda T, x: T.Tensor(x.numpy()) + T.DoubleTensor([1, 2]) + T.Tensor().sum(),
        lambda T, x: x.type(T.LongTensor).type("torch.HalfTensor").type(x.type()),
    ],
)
def test_dtypes_and_keywords(call):
    assert_agrees(call, [[1.5, -2.5], [3.25, 4.0]])


def test_the_limits_of_every_dtype():
    for dtype in sg.dtype:
        if dtype is sg.bool:
            continue
        name = "finfo" if dtype.is_floating_point else "iinfo"
        ours, theirs = getattr(sg, name)(dtype), getattr(torch, name)(getattr(torch, dtype.name))
        assert vars(ours) == {field: getattr(theirs, field) for field in vars(ours)}
