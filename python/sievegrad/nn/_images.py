"""Convolutions, pooling and batch norm."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device
from sievegrad.nn._layers import _sizes, _Weighted
from sievegrad.nn._module import Module

_Sizes = int | Sequence[int]


class _Convolution(_Weighted):
    _sides: ClassVar[int]
    _sparsity: float | None = None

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
        sizes = self._sides, in_channels, out_channels, kernel_size, groups
        options = bias, self._sparsity, dtype, device
        self._register_parameters(_core._convolution_parameters(*sizes, options))
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = self.weight.shape[2:]
        self.stride, self.dilation = _sizes(stride, self._sides), _sizes(dilation, self._sides)
        self.padding = padding if isinstance(padding, str) else _sizes(padding, self._sides)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        """Applies the convolution. Patches are gathered a panel at a time, never all at once.

        Args:
            input: A strided tensor of [batch, in_channels, sides...]. The batch may be left out.

        Returns:
            A tensor of [batch, out_channels, sides...]. It lies in memory with the batch last, so
            use `reshape` where `view` refuses it.

        Note:
            Pooling, batch norm and elementwise operations keep that order in memory, so only a
            network's input is transposed.
        """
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
    """A 2-D convolution whose weight is COO, on a uniformly random pattern.

    The weight has the shape [out_channels, in_channels / groups, height, width], and is never held
    dense. Each filter starts uniform within 1 / sqrt(the count that it stores). Each size below is
    one number, or one for each side.

    Args:
        in_channels: The input's channels.
        out_channels: The output's channels.
        kernel_size: The size of a filter.
        stride: The step between a filter's positions.
        padding: The count of zeros added at each edge, or "same" or "valid".
        dilation: The spacing of a filter's taps.
        groups: The count of groups into which the channels are split. It must divide both counts.
        bias: Whether the layer learns a bias, which is dense.
        sparsity: The share of the weight's entries that are not stored, from 0 to 1.
        device: The parameters' device.
        dtype: The parameters' floating dtype. By default it is `get_default_dtype()`.

    Example:
        >>> layer = sg.nn.SparseConv2d(10, 20, 3, padding=1, sparsity=0.9)
        >>> layer.weight.nnz, tuple(layer(sg.randn(4, 10, 8, 8)).shape)
        (180, (4, 20, 8, 8))
    """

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


class BatchNorm(Module):
    """Batch normalisation of [batch, channels, ...], for inputs of any rank from 2.

    `BatchNorm1d` and `BatchNorm2d` are the same, but check the input's rank.

    Args:
        num_features: The count of channels.
        eps: What is added to the variance.
        momentum: The share of each new batch in the running statistics. With None, they are the
            plain means over all batches so far.
        affine: Whether the layer learns a weight and a bias for each channel.
        track_running_stats: Whether it keeps running statistics. Without them, eval mode uses the
            batch's statistics too.
        device: The device of its tensors.
        dtype: Their floating dtype. By default it is `get_default_dtype()`.

    Example:
        >>> norm = sg.nn.BatchNorm(1)
        >>> [round(x, 3) for x in norm(sg.tensor([[1.0], [3.0]])).flatten().tolist()]
        [-1.0, 1.0]
        >>> round(norm.running_mean.item(), 3)
        0.2
    """

    _sides: ClassVar[int] = 0  # Any rank.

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
        options = dtype, device
        self._register_parameters(_core._norm_parameters(num_features, affine, affine, options))
        for name, x in _core._running_statistics(num_features, track_running_stats, options):
            self.register_buffer(name, x)

    def reset_running_stats(self) -> None:
        """Forgets the batches seen."""
        _core._reset_norm(list(self.named_buffers(recurse=False)))

    def reset_parameters(self) -> None:
        """Forgets the batches seen, and sets the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        _core._reset_norm(list(self.named_parameters(recurse=False)))

    def forward(self, input: Tensor) -> Tensor:
        """Normalises by the batch's statistics in training mode, and else by the running ones.

        Args:
            input: A tensor of [batch, channels, ...].

        Returns:
            A tensor of the same shape.
        """
        statistics = self.running_mean, self.running_var, self.num_batches_tracked
        settings = self.eps, self.momentum, self.track_running_stats, self.training
        operands = self.weight, self.bias, *statistics, *settings
        return _core._batch_norm_layer(input, self._sides, *operands)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(BatchNorm):
    """batch_norm of [batch, channels] or [batch, channels, length]."""

    _sides = 1


class BatchNorm2d(BatchNorm):
    """batch_norm of [batch, channels, height, width]."""

    _sides = 2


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
