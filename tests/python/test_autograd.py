import gc
import weakref

import pytest

import sievegrad as sg


class ScaledSquare(sg.autograd.Function):
    @staticmethod
    def forward(ctx, factor, x):
        ctx.factor = factor
        ctx.save_for_backward(x, None)
        signs = x.sign()
        ctx.mark_non_differentiable(signs)
        return factor * x * x, "note", signs

    @staticmethod
    def backward(ctx, grad, note, signs):
        x, nothing = ctx.saved_tensors
        assert (nothing, note, ctx.needs_input_grad) == (None, None, (False, True))
        return None, (grad * x * 2 * ctx.factor).to_dense()


def test_function_mixes_tensors_and_plain_values(matrix):
    squares, note, signs = ScaledSquare.apply(3, matrix.requires_grad_())
    assert note == "note" and not signs.requires_grad
    squares.sum().backward()
    assert matrix.grad.values().tolist() == [6, 12, 0]
    assert sg.autograd.gradgradcheck(ScaledSquare.apply, (3, matrix))


def test_function_with_setup_context():
    class Exp(sg.autograd.Function):
        @staticmethod
        def forward(x):
            return x.exp()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    assert sg.autograd.gradgradcheck(Exp.apply, sg.randn(3, dtype=sg.float64, requires_grad=True))


def with_backward(rule):
    class Identity(sg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: rule(grad))

    return Identity.apply


@pytest.mark.parametrize(
    "rule, error, text",
    [
        (lambda grad: 1 / 0, ZeroDivisionError, "division"),
        (lambda grad: 3, TypeError, "returned int"),
        (lambda grad: (grad, grad), sg.AutogradError, "2 gradients for 1"),
    ],
)
def test_mistakes_in_backward_reach_the_caller(rule, error, text):
    with pytest.raises(error, match=text):
        with_backward(rule)(sg.ones((), requires_grad=True)).backward()
    assert sg.is_grad_enabled()


def test_gradcheck_reports_the_wrong_entry(matrix):
    wrong = with_backward(lambda grad: grad * sg.tensor([1.0, 1.0, 2.0]))
    report = sg.autograd.gradcheck(
        lambda _, a: wrong(a), ("name", matrix.requires_grad_()), raise_exception=False
    )
    assert not report and [(f.input, f.index) for f in report.failures] == [(1, (0, 2))]
    with pytest.raises(sg.autograd.GradcheckError, match=r"at \[0, 2\]"):
        sg.autograd.gradcheck(wrong, matrix)


def test_grad_and_its_modes():
    x, unused = sg.tensor(3.0, requires_grad=True), sg.ones(1, requires_grad=True)
    slope, nothing = sg.autograd.grad(x**3, [x, unused], create_graph=True, allow_unused=True)
    assert (slope, nothing, sg.autograd.grad(slope, x)[0]) == (27, None, 18)
    assert not sg.no_grad()(lambda: x * 2)().requires_grad
    assert not sg.no_grad(lambda: x * 2)().requires_grad
    with sg.set_grad_enabled(False), sg.enable_grad():
        assert (x * 2).requires_grad


def test_hooks_can_be_removed():
    x = sg.ones((), requires_grad=True)
    with x.register_hook(lambda grad: grad * 10):
        x.backward()
    x.backward()
    assert x.grad == 11


def test_data_updates_a_leaf_and_keeps_its_gradient(matrix):
    matrix.requires_grad_().sum().backward()
    matrix.data -= matrix.grad
    matrix.data = matrix.data * 2
    matrix.grad *= 3
    assert (matrix.values().tolist(), matrix.grad.values().tolist()) == ([0, 2, -2], [3, 3, 3])


class KeepsItsOutput(sg.autograd.Function):
    @staticmethod
    def forward(ctx, x, holder):
        ctx.holder = holder
        ctx.save_for_backward(x)
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad * len(ctx.holder), None


def hook_on_a_leaf(holder):
    holder.append(sg.ones(2, requires_grad=True))
    holder[0].register_hook(lambda grad: grad * len(holder))


def hook_upstream_of_a_view(holder):
    inner = sg.ones(2, requires_grad=True) * 2
    inner.register_hook(lambda grad: grad * len(holder))
    holder.append((inner + inner)[:1])


def context(holder):
    holder.append(KeepsItsOutput.apply(sg.ones(2, requires_grad=True), holder))


def hook_under_a_function(holder):
    hook_on_a_leaf(holder)
    holder[0] = KeepsItsOutput.apply(holder[0], [0])


@pytest.mark.parametrize(
    "tie", [hook_on_a_leaf, hook_upstream_of_a_view, context, hook_under_a_function]
)
def test_cycles_through_the_graph_are_collected_but_not_early(tie):
    holder = []
    tie(holder)
    alive, downstream = weakref.ref(holder[0]), holder[0].sum()
    del holder
    gc.collect()
    assert alive() is not None
    downstream.backward()
    del downstream
    gc.collect()
    assert alive() is None
