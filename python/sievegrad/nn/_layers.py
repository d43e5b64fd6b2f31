"""Layers: parameters and settings around the functions of `nn.functional`."""

from collections.abc import Iterable, Sequence
from typing import Self

from sievegrad import _core, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device
from sievegrad.nn import functional
from sievegrad.nn._module import Module, Parameter


def _sizes(given: int | Sequence[int], count: int = 1) -> tuple[int, ...]:
    """A tuple of sizes, in which one number stands for `count` equal ones."""
    return tuple(given) if isinstance(given, Iterable) else (given,) * count


class _Weighted(Module):
    weight: Parameter
    bias: Parameter | None

    def reset_parameters(self) -> None:
        """Draws new values for the weight and the bias. A sparse weight keeps its pattern."""
        _core._reset_affine(self.weight, self.bias)

    def prunable_weights(self) -> list[Tensor]:
        return [self.weight]


class _Affine(_Weighted):
    def __init__(self, parameters: Iterable[tuple[str, Tensor | None]]) -> None:
        super().__init__()
        self._register_parameters(parameters)
        self.out_features, self.in_features = self.weight.shape

    @classmethod
    def from_weight(cls, weight: Tensor, bias: Tensor | None = None) -> Self:
        """Makes a layer on the memory of existing tensors.

        Args:
            weight: A matrix of [out_features, in_features]. For `SparseLinear` it must be sparse. A
                `Parameter` is used as it is, which ties it to its other uses.
            bias: A vector of [out_features], or None for no bias.

        Returns:
            The new layer.
        """
        _core._check_linear(weight, bias, issubclass(cls, SparseLinear))
        layer = cls.__new__(cls)
        _Affine.__init__(layer, [("weight", weight), ("bias", bias)])
        return layer

    def forward(self, input: Tensor) -> Tensor:
        """Applies the layer.

        Args:
            input: A tensor of [..., in_features].

        Returns:
            input @ weight.T + bias, of shape [..., out_features].
        """
        return _core.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        stored = f", nnz={self.weight.nnz}" if self.weight.is_sparse else ""
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}{stored}, bias={self.bias is not None}"


class Linear(_Affine):
    """y = x @ weight.T + bias. Both start uniform within 1 / sqrt(in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        options = bias, None, dtype, device
        super().__init__(_core._linear_parameters(in_features, out_features, options))
        self.reset_parameters()


class SparseLinear(_Affine):
    """A linear layer whose weight is sparse, on a uniformly random pattern.

    It computes input @ weight.T + bias. The weight has the shape [out_features, in_features], and
    neither it nor its gradient is ever held dense. Each row starts uniform within 1 / sqrt(the
    count that it stores), so signals keep their size at any sparsity.

    Args:
        in_features: The size of each input.
        out_features: The size of each output.
        sparsity: The share of the weight's entries that are not stored, from 0 to 1. It must be 0.5
            for 2:4.
        layout: The weight's layout, which may be any sparse one.
        blocksize: The height and width of a block, for BSR and BSC. They must divide the weight's
            sizes.
        bias: Whether the layer learns a bias, which is dense.
        device: The parameters' device.
        dtype: The parameters' floating dtype. By default it is `get_default_dtype()`.

    Example:
        >>> layer = sg.nn.SparseLinear(100, 20, sparsity=0.9)
        >>> layer
        SparseLinear(in_features=100, out_features=20, nnz=200, bias=True)
        >>> layer(sg.randn(8, 100)).sum().backward()
        >>> layer.weight.grad.nnz
        200
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        sparsity: float,
        layout: _types.layout = _types.layout.sparse_csr,
        blocksize: Sequence[int] | None = None,
        bias: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        options = bias, sparsity, dtype, device, layout, blocksize
        super().__init__(_core._linear_parameters(in_features, out_features, options))
        self.reset_parameters()


class Embedding(Module):
    """weight[input], for a table that starts standard normal, with zeros in row `padding_idx`.

    With `sparse`, its gradient is COO with just the rows that were looked up.

    Note:
        The gradient is strided after all if the table is also used whole, as when it is tied to an
        output layer.
    """

    weight: Parameter

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx, self.sparse = padding_idx, sparse
        self._register_parameters(
            _core._embedding_parameters(num_embeddings, embedding_dim, padding_idx, (dtype, device))
        )

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
    ) -> Self:
        """A layer on the memory of `embeddings`, which is trained unless `freeze` is set."""
        _core._check_table(embeddings, padding_idx)
        layer = cls(0, embeddings.shape[1], sparse=sparse)
        layer.num_embeddings, layer.padding_idx = len(embeddings), padding_idx
        layer.weight = Parameter(embeddings, not freeze)
        return layer

    def forward(self, input: Tensor) -> Tensor:
        return _core.embedding(input, self.weight, self.padding_idx, sparse=self.sparse)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, sparse={self.sparse}"


class EmbeddingBag(Module):
    """The "sum", "mean" or "max" of the rows in each bag, for a table like that of `Embedding`.

    Note:
        - With `sparse`, the table's gradient is COO with just the rows that were read.
        - An empty bag gives zeros. In the mode "max", equal maxima share the gradient.
        - Absent indices of a masked input are left out, and a bag with none present is absent.
    """

    weight: Parameter

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.mode, self.sparse = mode, sparse
        self.include_last_offset, self.padding_idx = include_last_offset, padding_idx
        self._register_parameters(
            _core._embedding_parameters(num_embeddings, embedding_dim, padding_idx, (dtype, device))
        )

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        *,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer on the memory of `embeddings`, which is trained unless `freeze` is set."""
        _core._check_table(embeddings, padding_idx)
        width = embeddings.shape[1]
        layer = cls(0, width, mode=mode, sparse=sparse, include_last_offset=include_last_offset)
        layer.num_embeddings, layer.padding_idx = len(embeddings), padding_idx
        layer.weight = Parameter(embeddings, not freeze)
        return layer

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return functional.embedding_bag(
            input,
            self.weight,
            offsets,
            mode=self.mode,
            sparse=self.sparse,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}"


class LayerNorm(Module):
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        settings = elementwise_affine, elementwise_affine and bias, (dtype, device)
        self._register_parameters(_core._norm_parameters(normalized_shape, *settings))
        self.normalized_shape, self.eps = _sizes(normalized_shape), eps

    def forward(self, input: Tensor) -> Tensor:
        return _core.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(Module):
    """(x - mean) / sqrt(variance + eps) * weight + bias, over each item's groups of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        _core._check_groups(num_groups, num_channels)
        self._register_parameters(
            _core._norm_parameters(num_channels, affine, affine, (dtype, device))
        )
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps

    def forward(self, input: Tensor) -> Tensor:
        return _core.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """x / sqrt(mean(x^2) + eps) * weight, over the last dimensions."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        settings = elementwise_affine, False, (dtype, device)
        self._register_parameters(_core._norm_parameters(normalized_shape, *settings))
        self.normalized_shape, self.eps = _sizes(normalized_shape), eps

    def forward(self, input: Tensor) -> Tensor:
        return _core.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class _Pointwise(Module):
    """A layer that can write its result to its input."""

    inplace = False  # For pickles that do not hold it.

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class Dropout(_Pointwise):
    """In training mode, zeroes entries with probability p and divides the rest by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(inplace)
        _core._check_dropout(p)
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Flatten(Module):
    """Merges the dimensions from start_dim to end_dim."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return _core.flatten(input, self.start_dim, self.end_dim)


class Identity(Module):
    """x."""

    def forward(self, input: Tensor) -> Tensor:
        return input


class ReLU(_Pointwise):
    """max(x, 0)."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu(input, self.inplace)


class GELU(Module):
    """x (1 + erf(x / sqrt(2))) / 2, or with approximate="tanh" its usual estimate."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return _core.gelu(input, self.approximate)


class LeakyReLU(_Pointwise):
    """x where it is positive, else negative_slope * x."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)


class SiLU(_Pointwise):
    """x * sigmoid(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.silu(input, self.inplace)


class Tanh(Module):
    """tanh(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.tanh(input)


class Sigmoid(Module):
    """1 / (1 + e^-x)."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.sigmoid(input)


class _AlongDim(Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongDim):
    """e^x / sum(e^x) along dim."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.softmax(input, self.dim)


class LogSoftmax(_AlongDim):
    """x - logsumexp(x) along dim."""

    def forward(self, input: Tensor) -> Tensor:
        return _core.log_softmax(input, self.dim)
