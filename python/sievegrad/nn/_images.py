"""Convolutions, pooling and batch norm."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device
from sievegrad.nn._layers import _Weighted, new_weight
from sievegrad.nn._module import Module, Parameter

_Sizes = int | Sequence[int]


class _Convolution(_Weighted):
    _sides: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: str | _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        if padding_mode != "zeros":
            raise _errors.ValueError(f"padding is zeros. For {padding_mode!r}, call pad first.")
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise _errors.ValueError(
                f"{groups} groups do not divide {in_channels} and {out_channels} channels."
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = map(
            self._for_each_side, (kernel_size, stride, dilation)
        )
        self.padding = padding if isinstance(padding, str) else self._for_each_side(padding)
        shape = out_channels, in_channels // groups, *self.kernel_size
        self.weight = self._new_weight(shape, device, dtype)
        self.register_parameter(
            "bias", new_weight(shape[:1], None, device, dtype) if bias else None
        )
        self.reset_parameters()

    def _new_weight(
        self, shape: Sequence[int], device: Device, dtype: _types.dtype | None
    ) -> Parameter:
        return new_weight(shape, None, device, dtype)

    def _for_each_side(self, sizes: _Sizes) -> tuple[int, ...]:
        return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,) * self._sides

    def forward(self, input: Tensor) -> Tensor:
        """The convolution of [batch, channels, sides...], where the batch may be left out."""
        convolve = _core.conv1d if self._sides == 1 else _core.conv2d
        settings = self.stride, self.padding, self.dilation, self.groups
        return convolve(input, self.weight, self.bias, *settings)

    def extra_repr(self) -> str:
        stored = f", nnz={self.weight.nnz}" if self.weight.is_sparse else ""
        sizes = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return f"{sizes}, stride={self.stride}, padding={self.padding!r}{stored}"


class Conv1d(_Convolution):
    """conv1d, with a weight of [out, in / groups, length] within 1 / sqrt(fan-in)."""

    _sides = 1


class Conv2d(_Convolution):
    """conv2d, with a weight of [out, in / groups, height, width] within 1 / sqrt(fan-in)."""

    _sides = 2


class SparseConv2d(_Convolution):
    """Conv2d with a COO weight on a uniformly random pattern. A filter's fan-in is its count."""

    _sides = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: str | _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        sparsity: float,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        self._sparsity = sparsity
        settings = kernel_size, stride, padding, dilation, groups, bias
        super().__init__(in_channels, out_channels, *settings, device=device, dtype=dtype)

    def _new_weight(
        self, shape: Sequence[int], device: Device, dtype: _types.dtype | None
    ) -> Parameter:
        return new_weight(shape, self._sparsity, device, dtype)


class _BatchNorm(Module):
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones = _core.ones(num_features, dtype=dtype, device=device)
        count = _core.zeros((), dtype=_types.dtype.int64, device=device)
        for name, start in ("weight", ones.clone()), ("bias", ones * 0):
            self.register_parameter(name, Parameter(start) if affine else None)
        buffers = {"running_mean": ones * 0, "running_var": ones, "num_batches_tracked": count}
        for name, start in buffers.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forgets the batches seen."""
        if self.running_mean is not None:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """That too, and sets the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        if self.affine:
            _core.ones_(self.weight)
            _core.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        """By the batch's statistics in training mode, else by the running ones."""
        if Tensor.dim(input) not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise _errors.ShapeError(
                f"{type(self).__name__}: takes {ranks} dimensions, not shape {input.shape}."
            )
        tracks = self.running_mean is not None and (self.track_running_stats or not self.training)
        momentum = self.momentum or 0.0
        if self.training and tracks:
            self.num_batches_tracked.add_(1)
            if self.momentum is None and not input.is_meta:
                momentum = 1 / self.num_batches_tracked.item()
        mean, variance = (self.running_mean, self.running_var) if tracks else (None, None)
        state = mean, variance, self.weight, self.bias
        return _core.batch_norm(input, *state, self.training or not tracks, momentum, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(_BatchNorm):
    """batch_norm of [batch, channels] or [batch, channels, length]."""

    _ranks = 2, 3


class BatchNorm2d(_BatchNorm):
    """batch_norm of [batch, channels, height, width]."""

    _ranks = (4,)


class _Pool(Module):
    """Keeps its settings as attributes, and passes them by name."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, **settings: object) -> None:
        super().__init__()
        vars(self).update(settings, _names=tuple(settings))

    def forward(self, input: Tensor) -> Tensor:
        """Pools [batch, channels, sides...], where the batch may be left out."""
        return type(self)._function(input, **{name: getattr(self, name) for name in self._names})

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._names)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(**window, dilation=dilation, ceil_mode=ceil_mode)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        window = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(**window, ceil_mode=ceil_mode, count_include_pad=count_include_pad)


class _AdaptivePool(_Pool):
    def __init__(self, output_size: _Sizes) -> None:
        super().__init__(output_size=output_size)


class MaxPool1d(_MaxPool):
    """The largest element of each window."""

    _function = _core.max_pool1d


class MaxPool2d(_MaxPool):
    """The largest element of each window."""

    _function = _core.max_pool2d


class AvgPool1d(_AvgPool):
    """The mean of each window."""

    _function = _core.avg_pool1d


class AvgPool2d(_AvgPool):
    """The mean of each window."""

    _function = _core.avg_pool2d


class AdaptiveAvgPool1d(_AdaptivePool):
    """The means of output_size windows that cover the input."""

    _function = _core.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """The means of output_size windows that cover the input."""

    _function = _core.adaptive_avg_pool2d


class AdaptiveMaxPool1d(_AdaptivePool):
    """The maxima of output_size windows that cover the input."""

    _function = _core.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptivePool):
    """The maxima of output_size windows that cover the input."""

    _function = _core.adaptive_max_pool2d
