"""Recurrent networks, and their single steps."""

from typing import ClassVar

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device
from sievegrad.nn._module import Module


def _pair(layer: str, hx: tuple[Tensor, Tensor] | None) -> tuple[Tensor | None, Tensor | None]:
    if isinstance(hx, Tensor):
        raise TypeError(f"{layer}: the state is a pair, (hidden, cell), not one tensor.")
    hidden, cell = hx or (None, None)
    return hidden, cell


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
        hidden, cell = _pair("LSTMCell", hx)
        return _core.lstm_cell(input, hidden, cell, *self._operands())


class _Recurrence(Module):
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: _types.dtype | None = None,
        *,
        sparsity: float | None = None,
    ) -> None:
        super().__init__()
        if proj_size != 0:
            raise _errors.ValueError("proj_size is not supported. Follow the layer with a Linear.")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first = bias, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        options = bias, sparsity, dtype, device
        named = _core._recurrent_parameters(self._stack(), input_size, hidden_size, options)
        self._register_parameters(named)
        self._names = [name for name, _ in named]
        self.reset_parameters()

    def _stack(self) -> tuple[int, int, bool, float, bool]:
        first, both = bool(self.batch_first), bool(self.bidirectional)
        return self._gates, self.num_layers, first, self.dropout, both

    def _operands(self) -> list[Tensor | None]:
        return [getattr(self, name) for name in self._names]

    def _run(
        self, input: Tensor, hidden: Tensor | None, cell: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        settings = self._operands(), self._stack(), self.training
        result: tuple[Tensor, Tensor, Tensor] = _core._recurrent_layers(
            input, hidden, cell, *settings
        )
        return result

    def reset_parameters(self) -> None:
        """Uniform within 1 / sqrt(the count that a row of each weight_hh stores)."""
        _core._reset_recurrent(self._operands())

    def flatten_parameters(self) -> None:
        """PyTorch's programs call this. The parameters are always ready as they are."""

    def prunable_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names if name.startswith("weight")]

    def extra_repr(self) -> str:
        layers = f"num_layers={self.num_layers}, bidirectional={self.bidirectional}"
        return f"{self.input_size}, {self.hidden_size}, {layers}"


class GRU(_Recurrence):
    """Layers of GRUCell over sequences. With `sparsity`, every weight is CSR.

    An absent step leaves the state as it was, and gives an absent output.
    """

    _gates = 3

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(output, hidden). States are [layers * directions, batch, hidden_size]."""
        return self._run(input, hx, None)[:2]


class LSTM(_Recurrence):
    """Layers of LSTMCell over sequences. With `sparsity`, every weight is CSR.

    An absent step leaves the state as it was, and gives an absent output.
    """

    _gates = 4

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """(output, (hidden, cell)). States are [layers * directions, batch, hidden_size]."""
        output, hidden, cell = self._run(input, *_pair("LSTM", hx))
        return output, (hidden, cell)
