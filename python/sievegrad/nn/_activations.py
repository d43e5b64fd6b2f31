"""Activation functions as modules. The commonest are with the other layers."""

from sievegrad import _core, _errors
from sievegrad._core import Tensor
from sievegrad.nn._layers import _Pointwise
from sievegrad.nn._module import Module


class Softplus(Module):
    """ln(1 + e^(beta x)) / beta, or x where beta x is above the threshold."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return _core.softplus(input, self.beta, self.threshold)


class Softsign(Module):
    """x / (1 + |x|)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.softsign(input)


class LogSigmoid(Module):
    """ln(sigmoid(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.logsigmoid(input)


class Mish(_Pointwise):
    """x * tanh(softplus(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.mish(input, self.inplace)


class ELU(_Pointwise):
    """x where it is positive, else alpha * (e^x - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return _core.elu(input, self.alpha, self.inplace)


class CELU(_Pointwise):
    """x where it is positive, else alpha * (e^(x / alpha) - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return _core.celu(input, self.alpha, self.inplace)


class SELU(_Pointwise):
    """1.0507 * elu(x, 1.6733)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.selu(input, self.inplace)


class Hardsigmoid(_Pointwise):
    """clamp(x / 6 + 1 / 2, 0, 1)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.hardsigmoid(input, self.inplace)


class Hardswish(_Pointwise):
    """x * hardsigmoid(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.hardswish(input, self.inplace)


class Hardtanh(_Pointwise):
    """clamp(x, min_val, max_val)."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        if not min_val < max_val:
            raise _errors.ValueError(f"Hardtanh: min_val {min_val} is not below max_val {max_val}.")
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor) -> Tensor:
        return _core.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(_Pointwise):
    """clamp(x, 0, 6)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.relu6(input, self.inplace)


class GLU(Module):
    """a * sigmoid(b), for the halves a and b along dim."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return _core.glu(input, self.dim)
