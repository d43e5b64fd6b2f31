"""Single steps of recurrent networks."""

from typing import ClassVar

from sievegrad import _core, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device
from sievegrad.nn._module import Module


class _Cell(Module):
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
        *,
        sparsity: float | None = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, hidden_size
        sizes = self._gates, input_size, hidden_size
        self._register_parameters(_core._cell_parameters(*sizes, (bias, sparsity, dtype, device)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Uniform within 1 / sqrt(the count that a row of weight_hh stores)."""
        _core._reset_cell(list(self.parameters()), self.weight_hh)

    def prunable_weights(self) -> list[Tensor]:
        return [self.weight_ih, self.weight_hh]

    def _operands(self) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
        return self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class GRUCell(_Cell):
    """h' = (1 - z) tanh(W x + r U h) + z h. With `sparsity`, the weights are CSR."""

    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        """The next hidden state, from `hx` or zeros."""
        return _core.gru_cell(input, hx, *self._operands())


class LSTMCell(_Cell):
    """c' = f c + i g and h' = o tanh(c'). With `sparsity`, the weights are CSR."""

    _gates = 4

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The next (hidden, cell), from `hx` or zeros."""
        if isinstance(hx, Tensor):
            raise TypeError("LSTMCell: the state is a pair, (hidden, cell), not one tensor.")
        hidden, cell = hx or (None, None)
        return _core.lstm_cell(input, hidden, cell, *self._operands())
