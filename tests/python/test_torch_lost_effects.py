"""Writes and gradients that pass between PyTorch and us either arrive or raise."""

import pytest
import torch

import sievegrad as sg
from sievegrad.torch import SparseLinear, sparsify

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")


def unaligned():
    return torch.frombuffer(bytearray(13), dtype=torch.float32, offset=1)


@pytest.mark.parametrize("convert", [sg.from_torch, sg.from_dlpack])
def test_a_write_to_the_copy_of_unaligned_memory_raises_while_that_exists(convert):
    source = unaligned()
    copy = convert(source[1:])
    with pytest.raises(sg.Error, match="would not reach"):
        copy.add_(1)
    del source
    assert copy.add_(1).tolist() == [1, 1]


def test_a_leaf_made_of_unaligned_memory_is_trained():
    source = unaligned()
    for leaf in sg.nn.Parameter(sg.from_torch(source)), sg.from_torch(source).requires_grad_():
        leaf.sum().backward()
        sg.optim.SGD([leaf], lr=1).step()
        assert leaf.tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    "ask",
    [
        lambda loss, weight: torch.autograd.grad(loss, weight),
        lambda loss, weight: torch.autograd.grad(loss, inputs=[weight], allow_unused=True),
        lambda loss, weight: loss.backward(inputs=[weight]),
    ],
)
def test_a_gradient_of_the_weight_does_not_leave_out_the_layer(ask):
    layer = SparseLinear(4, 4, sparsity=0.5)
    weight = layer.weight
    loss = layer(torch.ones(1, 4)).sum() + weight.to_dense().sum()
    with pytest.raises(sg.Error, match="`values`"):
        ask(loss, weight)
    assert torch.autograd.grad(loss, layer.values)[0].tolist() == [2] * 8


def test_undo_converts_a_layer_whose_parameters_pytorch_swaps():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4))
    dense = model[0].weight.detach().double()
    report = sparsify(model, 0.5)
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model.double()
        report.undo()
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    torch.testing.assert_close(model[0].weight, dense)
