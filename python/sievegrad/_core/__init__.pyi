"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off
# mypy: disable-error-code="override, assignment, misc"

import builtins
import collections.abc
import os
import pathlib
import typing

import numpy
import numpy.typing

from sievegrad import _creation, _dlpack, _exchange, _methods, _numpy, _parts, _positions
from sievegrad import _random, _shapes, _statistics, _typed, _types

__version__: str

__all__ = ['Size', 'Tensor', 'abs', 'absolute', 'acos', 'acosh', 'add', 'addcdiv', 'addcmul', 'addmm', 'all', 'allclose', 'amax', 'amin', 'any', 'arange', 'arccos', 'arccosh', 'arcsin', 'arcsinh', 'arctan', 'arctan2', 'arctanh', 'argmax', 'argmin', 'asin', 'asinh', 'atan', 'atan2', 'atanh', 'baddbmm', 'bernoulli', 'bincount', 'bitwise_and', 'bitwise_left_shift', 'bitwise_not', 'bitwise_or', 'bitwise_right_shift', 'bitwise_xor', 'bmm', 'can_cast', 'cat', 'cdist', 'ceil', 'clamp', 'clamp_max', 'clamp_min', 'clip', 'clone', 'corrcoef', 'cos', 'cosh', 'cosine_similarity', 'count', 'cov', 'cumprod', 'cumsum', 'deg2rad', 'det', 'detach', 'diag', 'diag_embed', 'diagonal', 'diff', 'digamma', 'div', 'divide', 'dot', 'empty', 'empty_cache', 'empty_like', 'eq', 'equal', 'erf', 'erfc', 'erfinv', 'exp', 'exp2', 'expm1', 'eye', 'fix', 'flatten', 'floor', 'floor_divide', 'fmax', 'fmin', 'fmod', 'forward_fill', 'frac', 'full', 'full_like', 'gather', 'ge', 'get_default_dtype', 'get_num_threads', 'get_rng_state', 'greater', 'greater_equal', 'gt', 'histc', 'hypot', 'index_add', 'index_copy', 'index_fill', 'index_put', 'index_select', 'is_autocast_enabled', 'is_floating_point', 'is_grad_enabled', 'is_tunable', 'isclose', 'isfinite', 'isin', 'isinf', 'isnan', 'isneginf', 'isposinf', 'kron', 'le', 'lerp', 'less', 'less_equal', 'lgamma', 'linspace', 'log', 'log10', 'log1p', 'log2', 'log_softmax', 'logaddexp', 'logcumsumexp', 'logdet', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'logit', 'logspace', 'logsumexp', 'lt', 'manual_seed', 'masked_fill', 'masked_scatter', 'masked_select', 'matmul', 'maximum', 'mean', 'memory_stats', 'minimum', 'mm', 'movedim', 'mul', 'multinomial', 'multiply', 'mv', 'nan_to_num', 'nanmean', 'nansum', 'narrow', 'ne', 'neg', 'negative', 'norm', 'normal', 'not_equal', 'numel', 'ones', 'ones_like', 'outer', 'pairwise_distance', 'permute', 'pow', 'prod', 'promote_types', 'quantile', 'rad2deg', 'rand', 'rand_like', 'randn', 'randn_like', 'randperm', 'reciprocal', 'relu', 'remainder', 'reset_peak_memory_stats', 'reshape', 'result_type', 'roll', 'round', 'rsqrt', 'scatter_add', 'scatter_reduce', 'select', 'set_default_dtype', 'set_num_threads', 'set_rng_state', 'sigmoid', 'sign', 'simd_target', 'sin', 'sinc', 'sinh', 'softmax', 'sqrt', 'square', 'squeeze', 'stack', 'std', 'sub', 'subtract', 'sum', 't', 'take', 'take_along_dim', 'tan', 'tanh', 'trace', 'transpose', 'trapezoid', 'tril', 'tril_indices', 'triu', 'triu_indices', 'true_divide', 'trunc', 'trunc_divide', 'tuning_table_path', 'unflatten', 'unsqueeze', 'var', 'xlogy', 'zeros', 'zeros_like']

class Size(tuple[int, ...]):
    """A shape: a tuple of sizes, whose slices and sums are shapes too."""
    @typing.overload
    def __getitem__(self, key: typing.SupportsIndex, /) -> int: ...
    @typing.overload
    def __getitem__(self, key: builtins.slice, /) -> Size: ...
    def __add__(self, other: tuple[int, ...], /) -> Size: ...
    def numel(self) -> int:
        """The product of the sizes; None where one is."""

class Tensor:
    """A strided or sparse array that can collect gradients."""
    def __init__(self, *data: typing.Any, device: _types.device | str | None = None) -> None:
        """A new leaf on the memory of a tensor; or float32, from numbers or from sizes."""
    @property
    def T(self) -> Tensor:
        """The transpose of a matrix."""
    def __abs__(self) -> Tensor: ...
    def __add__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __and__(self, other: Tensor | builtins.float) -> Tensor: ...
    __array__ = _numpy.as_array
    __bool__ = _methods.as_bool
    __contains__ = _methods.contains
    __copy__ = _parts.shallow_copy
    __deepcopy__ = _parts.deepcopy
    __dlpack__ = _dlpack.dlpack
    __dlpack_device__ = _dlpack.dlpack_device
    def __eq__(self, other: Tensor | builtins.float) -> Tensor: ...
    __float__ = _methods.as_float
    def __floordiv__(self, other: Tensor | builtins.float) -> Tensor: ...
    __format__ = _methods.formatted
    def __ge__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __getitem__(self, key: object) -> Tensor: ...
    def __gt__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __iadd__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __iand__(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_and, in place."""
    def __ifloordiv__(self, other: Tensor | builtins.float) -> Tensor:
        """floor_divide, in place."""
    def __ilshift__(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_left_shift, in place."""
    def __imod__(self, other: Tensor | builtins.float) -> Tensor:
        """remainder, in place."""
    def __imul__(self, other: Tensor | builtins.float) -> Tensor: ...
    __index__ = _methods.as_index
    __int__ = _methods.as_int
    def __invert__(self) -> Tensor: ...
    def __ior__(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_or, in place."""
    def __ipow__(self, exponent: Tensor | builtins.float) -> Tensor:
        """pow, in place."""
    def __irshift__(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_right_shift, in place."""
    def __isub__(self, other: Tensor | builtins.float) -> Tensor: ...
    __iter__ = _methods.iterate
    def __itruediv__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __ixor__(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_xor, in place."""
    def __le__(self, other: Tensor | builtins.float) -> Tensor: ...
    __len__ = _methods.length
    def __lshift__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __lt__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __matmul__(self, other: Tensor) -> Tensor: ...
    def __mod__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __mul__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __ne__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __neg__(self) -> Tensor: ...
    def __or__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __pos__(self) -> Tensor: ...
    def __pow__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __radd__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rand__(self, other: Tensor | builtins.float) -> Tensor: ...
    __reduce__ = _parts.reduce
    def __repr__(self) -> str: ...
    def __rfloordiv__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rlshift__(self, other: Tensor | builtins.float) -> Tensor: ...
    __rmatmul__ = _methods.reflected_matmul
    def __rmod__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rmul__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __ror__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rpow__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rrshift__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rshift__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rsub__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rtruediv__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __rxor__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __setitem__(self, key: object, value: Tensor | builtins.float) -> None: ...
    def __sub__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __truediv__(self, other: Tensor | builtins.float) -> Tensor: ...
    def __xor__(self, other: Tensor | builtins.float) -> Tensor: ...
    def _convert(self, device: _types.device | str, dtype: _types.dtype) -> Tensor: ...
    _repr_html_ = _methods.as_html
    def abs(self) -> Tensor:
        """|x|."""
    def abs_(self) -> Tensor:
        """abs, in place."""
    def absolute(self) -> Tensor:
        """|x|."""
    def absolute_(self) -> Tensor:
        """abs, in place."""
    def acos(self) -> Tensor:
        """The inverse of cos. Refuses a plain sparse tensor, which it would fill."""
    def acos_(self) -> Tensor:
        """acos, in place."""
    def acosh(self) -> Tensor:
        """The inverse of cosh, from 1 on. Refuses a plain sparse tensor, which it would fill."""
    def acosh_(self) -> Tensor:
        """acosh, in place."""
    def add(self, other: Tensor | builtins.float, *, alpha: builtins.float = 1) -> Tensor:
        """input + alpha * other. Two sparse tensors give the union of their patterns."""
    def add_(self, other: Tensor | builtins.float, *, alpha: builtins.float = 1) -> Tensor:
        """add, in place."""
    def addcdiv(self, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1) -> Tensor:
        """input + value * tensor1 / tensor2."""
    addcdiv_ = _methods.addcdiv_
    def addcmul(self, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1) -> Tensor:
        """input + value * tensor1 * tensor2."""
    addcmul_ = _methods.addcmul_
    def addmm(self, mat1: Tensor, mat2: Tensor, *, beta: builtins.float = 1.0, alpha: builtins.float = 1.0, out: Tensor | None = None) -> Tensor:
        """beta * input + alpha * (mat1 @ mat2). It is sparse if all three are.

        Note:
            - `out` is a strided tensor of the result's shape and dtype, with any strides. No
              gradient is recorded through it. The block kernels write straight into it, unless it
              overlaps an operand.
            - The block kernels add `beta * input` before they write the result, so a half type is
              rounded once. With AVX512-BF16 they may treat subnormal bfloat16 numbers as zero.
            - With int8 factors of which one is 2:4, `input` and the result are int32.
        """
    def all(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Whether every element is nonzero."""
    def allclose(self, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> builtins.bool:
        """Whether |input - other| <= atol + rtol * |other| everywhere."""
    def amax(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The largest element. Ties share the gradient."""
    def amin(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The smallest element. Ties share the gradient."""
    aminmax = _statistics.aminmax
    def any(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Whether some element is nonzero."""
    def arccos(self) -> Tensor:
        """The inverse of cos. Refuses a plain sparse tensor, which it would fill."""
    def arccos_(self) -> Tensor:
        """acos, in place."""
    def arccosh(self) -> Tensor:
        """The inverse of cosh, from 1 on. Refuses a plain sparse tensor, which it would fill."""
    def arccosh_(self) -> Tensor:
        """acosh, in place."""
    def arcsin(self) -> Tensor:
        """The inverse of sin."""
    def arcsin_(self) -> Tensor:
        """asin, in place."""
    def arcsinh(self) -> Tensor:
        """The inverse of sinh."""
    def arcsinh_(self) -> Tensor:
        """asinh, in place."""
    def arctan(self) -> Tensor:
        """The inverse of tan."""
    def arctan2(self, other: Tensor | builtins.float) -> Tensor:
        """The angle of the point (other, input), from -pi to pi."""
    def arctan2_(self, other: Tensor | builtins.float) -> Tensor:
        """atan2, in place."""
    def arctan_(self) -> Tensor:
        """atan, in place."""
    def arctanh(self) -> Tensor:
        """The inverse of tanh."""
    def arctanh_(self) -> Tensor:
        """atanh, in place."""
    def argmax(self, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The first position of the largest element, stored or not."""
    def argmin(self, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The first position of the smallest element, stored or not."""
    argsort = _positions.argsort
    argwhere = _positions.argwhere
    def asin(self) -> Tensor:
        """The inverse of sin."""
    def asin_(self) -> Tensor:
        """asin, in place."""
    def asinh(self) -> Tensor:
        """The inverse of sinh."""
    def asinh_(self) -> Tensor:
        """asinh, in place."""
    def atan(self) -> Tensor:
        """The inverse of tan."""
    def atan2(self, other: Tensor | builtins.float) -> Tensor:
        """The angle of the point (other, input), from -pi to pi."""
    def atan2_(self, other: Tensor | builtins.float) -> Tensor:
        """atan2, in place."""
    def atan_(self) -> Tensor:
        """atan, in place."""
    def atanh(self) -> Tensor:
        """The inverse of tanh."""
    def atanh_(self) -> Tensor:
        """atanh, in place."""
    backward = _methods.backward
    def baddbmm(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1.0, alpha: builtins.float = 1.0) -> Tensor:
        """beta * input + alpha * bmm(batch1, batch2)."""
    def batch_dim(self) -> builtins.int:
        """Returns the count of batch dimensions.

        Returns:
            The count of dimensions before the rows and columns of CSR, CSC, BSR or BSC. It is 0
            in the other layouts.

        Example:
            >>> sg.ones(5, 2, 3).to_sparse_csr().batch_dim()
            1
        """
    def bernoulli(self, p: builtins.float | None = None, *, generator: _random.Generator | None = None) -> Tensor:
        """1 with the probability that each entry holds, or with p, and else 0. It keeps a pattern and a mask."""
    def bernoulli_(self, p: Tensor | builtins.float = 0.5, *, generator: _random.Generator | None = None) -> Tensor:
        """Sets each stored entry to 1 with probability p, else to 0."""
    def bfloat16(self) -> Tensor:
        """to(bfloat16)."""
    def bincount(self, weights: Tensor | None = None, minlength: builtins.int = 0) -> Tensor:
        """How often each number from 0 on occurs, or the sum of its weights."""
    def bitwise_and(self, other: Tensor | builtins.float) -> Tensor:
        """input & other, of integers or bools."""
    def bitwise_and_(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_and, in place."""
    def bitwise_left_shift(self, other: Tensor | builtins.float) -> Tensor:
        """input << other, of integers."""
    def bitwise_left_shift_(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_left_shift, in place."""
    def bitwise_not(self) -> Tensor:
        """~input, of integers or bools. Refuses a plain sparse tensor, which it would fill."""
    def bitwise_not_(self) -> Tensor:
        """bitwise_not, in place."""
    def bitwise_or(self, other: Tensor | builtins.float) -> Tensor:
        """input | other, of integers or bools."""
    def bitwise_or_(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_or, in place."""
    def bitwise_right_shift(self, other: Tensor | builtins.float) -> Tensor:
        """input >> other, of integers. The sign stays."""
    def bitwise_right_shift_(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_right_shift, in place."""
    def bitwise_xor(self, other: Tensor | builtins.float) -> Tensor:
        """input ^ other, of integers or bools."""
    def bitwise_xor_(self, other: Tensor | builtins.float) -> Tensor:
        """bitwise_xor, in place."""
    @property
    def blocksize(self) -> tuple[builtins.int, ...] | None:
        """The height and width of a block, or None outside BSR and BSC.

        Example:
            >>> sg.ones(4, 6).to_sparse_bsr((2, 3)).blocksize
            (2, 3)
        """
    def bmm(self, mat2: Tensor) -> Tensor:
        """matmul of two equally long batches of matrices."""
    def bool(self) -> Tensor:
        """to(bool)."""
    broadcast_to = _shapes.broadcast_to
    def ccol_indices(self) -> Tensor:
        """A copy of where each column of CSC or BSC starts."""
    def ceil(self) -> Tensor:
        """The smallest integer at or above x."""
    def ceil_(self) -> Tensor:
        """ceil, in place."""
    chunk = _positions.chunk
    def clamp(self, min: Tensor | builtins.float | None = None, max: Tensor | builtins.float | None = None) -> Tensor:
        """min(max(x, min), max), with gradient 1 between the bounds inclusive."""
    def clamp_(self, min: Tensor | builtins.float | None = None, max: Tensor | builtins.float | None = None) -> Tensor:
        """clamp, in place."""
    def clamp_max(self, max: Tensor | builtins.float) -> Tensor:
        """clamp(input, max=max)."""
    clamp_max_ = _methods.clamp_max_
    def clamp_min(self, min: Tensor | builtins.float) -> Tensor:
        """clamp(input, min=min)."""
    clamp_min_ = _methods.clamp_min_
    def clip(self, min: Tensor | builtins.float | None = None, max: Tensor | builtins.float | None = None) -> Tensor:
        """min(max(x, min), max), with gradient 1 between the bounds inclusive."""
    def clip_(self, min: Tensor | builtins.float | None = None, max: Tensor | builtins.float | None = None) -> Tensor:
        """clamp, in place."""
    def clone(self, *, memory_format: _types.memory_format | None = None) -> Tensor:
        """A differentiable copy of the values, on the same pattern."""
    def coalesce(self) -> Tensor:
        """This tensor: patterns are always sorted and free of duplicates."""
    def col_indices(self) -> Tensor:
        """A copy of each column index of CSR or BSR."""
    def contiguous(self, *, memory_format: _types.memory_format | None = None) -> Tensor:
        """This tensor if its values lie in row-major order, else such a copy."""
    def copy_(self, src: Tensor) -> Tensor:
        """Writes src, broadcast, over this tensor. A pattern never changes."""
    def corrcoef(self) -> Tensor:
        """The correlations of the rows, whose columns are observations."""
    def cos(self) -> Tensor:
        """cos(x). Refuses a plain sparse tensor, which it would fill."""
    def cos_(self) -> Tensor:
        """cos, in place."""
    def cosh(self) -> Tensor:
        """(e^x + e^-x) / 2. Refuses a plain sparse tensor, which it would fill."""
    def cosh_(self) -> Tensor:
        """cosh, in place."""
    def count(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """Counts the present entries.

        Args:
            input: Any tensor. In one without a mask every entry is present, even an unstored one.
                For the number of stored entries, use `nnz`.
            dim: The dimension or dimensions to count along. The default is all of them.
            keepdim: Keeps those dimensions, with size 1.

        Returns:
            A plain int64 tensor.

        Example:
            >>> data = sg.tensor([[1, 0], [3, 4]])
            >>> sg.masked.masked_tensor(data, data != 0).count(1).tolist()
            [1, 2]
        """
    count_nonzero = _positions.count_nonzero
    def cov(self, *, correction: builtins.float = 1, fweights: Tensor | None = None, aweights: Tensor | None = None) -> Tensor:
        """The covariances of the rows, whose columns are observations."""
    cpu = _methods.cpu
    cross = _shapes.cross
    def crow_indices(self) -> Tensor:
        """A copy of where each row of CSR or BSR starts."""
    cuda = _methods.cuda
    cummax = _statistics.cummax
    cummin = _statistics.cummin
    def cumprod(self, dim: builtins.int, *, dtype: _types.dtype | None = None) -> Tensor:
        """Running products along dim. Absent entries stay absent."""
    def cumprod_(self, dim: builtins.int, *, dtype: _types.dtype | None = None) -> Tensor:
        """cumprod, in place."""
    def cumsum(self, dim: builtins.int, dtype: _types.dtype | None = None) -> Tensor:
        """Running sums along dim. Absent entries stay absent. Refuses a plain sparse tensor, which it would fill."""
    def cumsum_(self, dim: builtins.int) -> Tensor:
        """cumsum, in place."""
    @property
    def data(self) -> Tensor:
        """The same memory outside the graph. Assigning replaces a leaf's values and pattern."""
    @data.setter
    def data(self, value: Tensor) -> None: ...
    def data_ptr(self) -> builtins.int:
        """The address of the first element."""
    def deg2rad(self) -> Tensor:
        """x * pi / 180."""
    def deg2rad_(self) -> Tensor:
        """deg2rad, in place."""
    def dense_dim(self) -> builtins.int:
        """The count of trailing dimensions that are stored whole."""
    def detach(self) -> Tensor:
        """The same memory and pattern, outside the graph."""
    detach_ = _methods.detach_
    @property
    def device(self) -> _types.device:
        """Where the memory lives."""
    def diag(self, diagonal: builtins.int = 0) -> Tensor:
        """diag_embed of a vector, or a copy of the diagonal of a matrix."""
    def diag_embed(self, offset: builtins.int = 0, dim1: builtins.int = -2, dim2: builtins.int = -1) -> Tensor:
        """Matrices with the last dimension along a diagonal."""
    def diagonal(self, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
        """The elements at (i, i + offset), as the last dimension. A view, or COO for a sparse tensor."""
    def diff(self, n: builtins.int = 1, dim: builtins.int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
        """input[i + 1] - input[i] along dim, n times over."""
    def digamma(self) -> Tensor:
        """The derivative of lgamma. Refuses a plain sparse tensor, which it would fill."""
    def digamma_(self) -> Tensor:
        """digamma, in place."""
    def dim(self) -> builtins.int:
        """The count of dimensions."""
    def div(self, other: Tensor | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or 'floor' it is rounded so, and integers stay integers."""
    def div_(self, other: Tensor | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """div, in place."""
    def divide(self, other: Tensor | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or 'floor' it is rounded so, and integers stay integers."""
    def divide_(self, other: Tensor | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """div, in place."""
    def dot(self, tensor: Tensor) -> Tensor:
        """matmul of two vectors."""
    def double(self) -> Tensor:
        """to(float64)."""
    @property
    def dtype(self) -> _types.dtype:
        """The type of the elements."""
    def element_size(self) -> builtins.int:
        """Bytes in one element."""
    def eq(self, other: Tensor | builtins.float) -> Tensor:
        """input == other."""
    def eq_(self, other: Tensor | builtins.float) -> Tensor:
        """eq, in place."""
    def equal(self, other: Tensor) -> builtins.bool:
        """Whether shapes and values are equal, in any layouts."""
    def erf(self) -> Tensor:
        """2 / sqrt(pi) times the integral of e^(-t^2) from 0 to x."""
    def erf_(self) -> Tensor:
        """erf, in place."""
    def erfc(self) -> Tensor:
        """1 - erf(x), without cancellation. Refuses a plain sparse tensor, which it would fill."""
    def erfc_(self) -> Tensor:
        """erfc, in place."""
    def erfinv(self) -> Tensor:
        """The inverse of erf."""
    def erfinv_(self) -> Tensor:
        """erfinv, in place."""
    def exp(self) -> Tensor:
        """e^x. Refuses a plain sparse tensor, which it would fill."""
    def exp2(self) -> Tensor:
        """2^x. Refuses a plain sparse tensor, which it would fill."""
    def exp2_(self) -> Tensor:
        """exp2, in place."""
    def exp_(self) -> Tensor:
        """exp, in place."""
    def expand(self, *args: builtins.int | collections.abc.Sequence[builtins.int], shape: builtins.int | collections.abc.Sequence[builtins.int] = ()) -> Tensor:
        """Broadcasts to a shape, in which -1 keeps a size."""
    expand_as = _shapes.expand_as
    def expm1(self) -> Tensor:
        """e^x - 1."""
    def expm1_(self) -> Tensor:
        """expm1, in place."""
    def exponential_(self, lambd: builtins.float = 1.0, *, generator: _random.Generator | None = None) -> Tensor:
        """Draws the stored entries from the exponential distribution of mean 1 / lambd."""
    fill_ = _methods.fill_
    def fill_diagonal_(self, fill_value: builtins.float, wrap: builtins.bool = False) -> Tensor:
        """Sets the main diagonal, which with wrap starts again in a tall matrix."""
    def fix(self) -> Tensor:
        """The nearest integer towards zero."""
    def fix_(self) -> Tensor:
        """trunc, in place."""
    def flat_values(self) -> Tensor:
        """Returns the stored values as a vector, in any layout.

        Unlike `values()`, it also takes a strided tensor, and a batch whose items store different
        counts.

        Returns:
            A differentiable vector of `nnz` elements, which is masked if the tensor is.

        Example:
            >>> batch = sg.tensor([[[1, 0], [0, 2]], [[0, 3], [0, 0]]]).to_sparse_csr()
            >>> batch.flat_values().tolist()
            [1, 2, 3]
        """
    def flatten(self, start_dim: builtins.int = 0, end_dim: builtins.int = -1) -> Tensor:
        """Merges the dimensions from start_dim to end_dim."""
    flip = _positions.flip
    def float(self) -> Tensor:
        """to(float32)."""
    def floor(self) -> Tensor:
        """The largest integer at or below x."""
    def floor_(self) -> Tensor:
        """floor, in place."""
    def floor_divide(self, other: Tensor | builtins.float) -> Tensor:
        """floor(input / other)."""
    def floor_divide_(self, other: Tensor | builtins.float) -> Tensor:
        """floor_divide, in place."""
    def fmax(self, other: Tensor) -> Tensor:
        """The larger one, where any number beats NaN."""
    def fmin(self, other: Tensor) -> Tensor:
        """The smaller one, where any number beats NaN."""
    def fmod(self, other: Tensor | builtins.float) -> Tensor:
        """input - other * trunc(input / other)."""
    def fmod_(self, other: Tensor | builtins.float) -> Tensor:
        """fmod, in place."""
    def forward_fill(self, dim: builtins.int) -> Tensor:
        """Fills each absent entry with the last present one before it.

        Args:
            input: A masked tensor. A plain one is just copied.
            dim: The dimension to fill along.

        Returns:
            A masked tensor that is present from each line's first present entry on. A sparse
            result stores all those positions.

        Example:
            >>> data = sg.tensor([0, 5, 0, 0, 7])
            >>> sg.forward_fill(sg.masked.masked_tensor(data, data != 0), 0).tolist()
            [None, 5, 5, 5, 7]
        """
    def frac(self) -> Tensor:
        """x - trunc(x)."""
    def frac_(self) -> Tensor:
        """frac, in place."""
    def gather(self, dim: builtins.int, index: Tensor) -> Tensor:
        """out[i, j] = input[index[i, j], j] for dim 0, and likewise."""
    def ge(self, other: Tensor | builtins.float) -> Tensor:
        """input >= other."""
    def ge_(self, other: Tensor | builtins.float) -> Tensor:
        """ge, in place."""
    def get_data(self) -> Tensor:
        """Returns the values as a plain tensor, with zeros at the absent entries.

        Returns:
            A differentiable copy, in the same layout.

        Note:
            A write to the copy would not reach the masked tensor, so it is an error while that
            tensor exists. Write to a `clone()`.

        Example:
            >>> x = sg.masked.masked_tensor(sg.tensor([1, 2, 3]), sg.tensor([True, False, True]))
            >>> x.get_data().tolist()
            [1, 0, 3]
        """
    def get_mask(self) -> Tensor:
        """Returns a copy of the mask, in which true means present.

        Returns:
            A bool tensor with the same shape and layout. For a plain strided tensor it is all true.

        Raises:
            LayoutError: The tensor is sparse and has no mask, so the result would be full.

        Example:
            >>> x = sg.masked.masked_tensor(sg.tensor([1, 2, 3]), sg.tensor([True, False, True]))
            >>> x.get_mask().tolist()
            [True, False, True]
        """
    @property
    def grad(self) -> Tensor | None:
        """A leaf's gradient, in its layout and on its pattern; None until backward reaches it."""
    @grad.setter
    def grad(self, value: Tensor | None) -> None: ...
    @property
    def grad_fn(self) -> typing.Any:
        """The recorded step that made it, with `name()` and `next_functions`; None for a leaf."""
    def greater(self, other: Tensor | builtins.float) -> Tensor:
        """input > other."""
    def greater_(self, other: Tensor | builtins.float) -> Tensor:
        """gt, in place."""
    def greater_equal(self, other: Tensor | builtins.float) -> Tensor:
        """input >= other."""
    def greater_equal_(self, other: Tensor | builtins.float) -> Tensor:
        """ge, in place."""
    def gt(self, other: Tensor | builtins.float) -> Tensor:
        """input > other."""
    def gt_(self, other: Tensor | builtins.float) -> Tensor:
        """gt, in place."""
    def half(self) -> Tensor:
        """to(float16)."""
    def histc(self, bins: builtins.int = 100, min: builtins.float = 0, max: builtins.float = 0) -> Tensor:
        """The counts in equal parts of [min, max], or of the elements' range."""
    def hypot(self, other: Tensor | builtins.float) -> Tensor:
        """sqrt(input^2 + other^2), without overflow. The gradient is 0 at the origin."""
    def hypot_(self, other: Tensor | builtins.float) -> Tensor:
        """hypot, in place."""
    def index_add(self, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.float = 1) -> Tensor:
        """A copy with out[index[i]] += alpha * source[i] along dim."""
    def index_add_(self, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.float = 1) -> Tensor:
        """index_add, in place."""
    def index_copy(self, dim: builtins.int, index: Tensor, source: Tensor) -> Tensor:
        """A copy with out[index[i]] = source[i] along dim."""
    def index_copy_(self, dim: builtins.int, index: Tensor, source: Tensor) -> Tensor:
        """index_copy, in place."""
    def index_fill(self, dim: builtins.int, index: Tensor, value: Tensor | builtins.float) -> Tensor:
        """A copy with value in the slices along dim that index lists."""
    def index_fill_(self, dim: builtins.int, index: Tensor, value: Tensor | builtins.float) -> Tensor:
        """index_fill, in place."""
    def index_put(self, indices: collections.abc.Sequence[Tensor | None], values: Tensor | builtins.float, accumulate: builtins.bool = False) -> Tensor:
        """A copy with out[indices] = values, or with accumulate +=."""
    def index_put_(self, indices: collections.abc.Sequence[Tensor | None], values: Tensor | builtins.float, accumulate: builtins.bool = False) -> Tensor:
        """index_put, in place."""
    def index_select(self, dim: builtins.int, index: Tensor) -> Tensor:
        """A copy of the positions along dim that index lists."""
    def indices(self) -> Tensor:
        """A copy of the [sparse_dim, count] coordinates of COO, or of the packed positions of 2:4.

        Note:
            For 2:4 it is a uint8 tensor of [rows, ceil(columns / 8)]. Two bits give each value's
            column within its group, from the low bits of a byte up, and a row's unused bits are
            zero. After `t()`, the indices are transposed.
        """
    def int(self) -> Tensor:
        """to(int32)."""
    def is_coalesced(self) -> builtins.bool:
        """True: patterns are always sorted and free of duplicates."""
    def is_contiguous(self, memory_format: object = None) -> builtins.bool:
        """Whether it is strided, without gaps, and row-major or in that format."""
    @property
    def is_cuda(self) -> builtins.bool:
        """Whether it lives on a GPU."""
    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is a floating one."""
    @property
    def is_leaf(self) -> builtins.bool:
        """False for a recorded result."""
    @property
    def is_masked(self) -> builtins.bool:
        """Whether the tensor has a mask, so that entries may be absent.

        Example:
            >>> x = sg.ones(2)
            >>> x.is_masked, sg.masked.masked_tensor(x, sg.tensor([True, False])).is_masked
            (False, True)
        """
    @property
    def is_meta(self) -> builtins.bool:
        """Whether it has a type and no values."""
    @property
    def is_sparse(self) -> builtins.bool:
        """True in every layout but strided."""
    def isclose(self, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> Tensor:
        """Where |input - other| <= atol + rtol * |other|. Refuses a plain sparse tensor, which it would fill."""
    def isfinite(self) -> Tensor:
        """|input| < infinity."""
    def isinf(self) -> Tensor:
        """|input| == infinity."""
    def isnan(self) -> Tensor:
        """input != input."""
    def isneginf(self) -> Tensor:
        """input == -infinity."""
    def isposinf(self) -> Tensor:
        """input == infinity."""
    def item(self) -> typing.Any:
        """The only element, as a Python number."""
    def kron(self, other: Tensor) -> Tensor:
        """The Kronecker product. It is sparse if either factor is."""
    kthvalue = _statistics.kthvalue
    @property
    def layout(self) -> _types.layout:
        """How the entries are stored."""
    def le(self, other: Tensor | builtins.float) -> Tensor:
        """input <= other."""
    def le_(self, other: Tensor | builtins.float) -> Tensor:
        """le, in place."""
    def lerp(self, end: Tensor, weight: Tensor | builtins.float) -> Tensor:
        """input + weight * (end - input)."""
    def lerp_(self, end: Tensor, weight: Tensor | builtins.float) -> Tensor:
        """lerp, in place."""
    def less(self, other: Tensor | builtins.float) -> Tensor:
        """input < other."""
    def less_(self, other: Tensor | builtins.float) -> Tensor:
        """lt, in place."""
    def less_equal(self, other: Tensor | builtins.float) -> Tensor:
        """input <= other."""
    def less_equal_(self, other: Tensor | builtins.float) -> Tensor:
        """le, in place."""
    def lgamma(self) -> Tensor:
        """ln |gamma(x)|. Refuses a plain sparse tensor, which it would fill."""
    def lgamma_(self) -> Tensor:
        """lgamma, in place."""
    def log(self) -> Tensor:
        """ln(x). Refuses a plain sparse tensor, which it would fill."""
    def log10(self) -> Tensor:
        """The logarithm to base 10. Refuses a plain sparse tensor, which it would fill."""
    def log10_(self) -> Tensor:
        """log10, in place."""
    def log1p(self) -> Tensor:
        """ln(1 + x)."""
    def log1p_(self) -> Tensor:
        """log1p, in place."""
    def log2(self) -> Tensor:
        """The logarithm to base 2. Refuses a plain sparse tensor, which it would fill."""
    def log2_(self) -> Tensor:
        """log2, in place."""
    def log_(self) -> Tensor:
        """log, in place."""
    def log_softmax(self, dim: builtins.int, dtype: _types.dtype | None = None) -> Tensor:
        """x - logsumexp(x) along dim. Refuses a plain sparse tensor, which it would fill."""
    def logaddexp(self, other: Tensor | builtins.float) -> Tensor:
        """ln(e^input + e^other), without overflow. Refuses a plain sparse tensor, which it would fill."""
    def logcumsumexp(self, dim: builtins.int) -> Tensor:
        """ln(cumsum(e^x)), without overflow. Refuses a plain sparse tensor, which it would fill."""
    def logdet(self) -> Tensor:
        """The logarithm of each determinant, for a matrix in any layout or a batch of them.

        Note:
            A negative determinant gives NaN, with the gradient of log(-det). A pivot of exactly
            zero gives -inf. `linalg.slogdet` describes the method and its costs.
        """
    def logical_and(self, other: Tensor) -> Tensor:
        """Where both are nonzero."""
    def logical_and_(self, other: Tensor) -> Tensor:
        """logical_and, in place."""
    def logical_not(self) -> Tensor:
        """input == 0."""
    def logical_not_(self) -> Tensor:
        """logical_not, in place."""
    def logical_or(self, other: Tensor) -> Tensor:
        """Where either is nonzero."""
    def logical_or_(self, other: Tensor) -> Tensor:
        """logical_or, in place."""
    def logical_xor(self, other: Tensor) -> Tensor:
        """Where just one is nonzero."""
    def logical_xor_(self, other: Tensor) -> Tensor:
        """logical_xor, in place."""
    def logit(self, eps: builtins.float | None = None) -> Tensor:
        """ln(x / (1 - x)). With eps, x is first clamped to [eps, 1 - eps]. Refuses a plain sparse tensor, which it would fill."""
    def logit_(self, eps: builtins.float | None = None) -> Tensor:
        """logit, in place."""
    def logsumexp(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False) -> Tensor:
        """ln(sum(e^x)), without overflow. Refuses a plain sparse tensor, which it would fill."""
    def long(self) -> Tensor:
        """to(int64)."""
    def lt(self, other: Tensor | builtins.float) -> Tensor:
        """input < other."""
    def lt_(self, other: Tensor | builtins.float) -> Tensor:
        """lt, in place."""
    @property
    def mT(self) -> Tensor:
        """The last two dimensions swapped."""
    def masked_fill(self, mask: Tensor, value: Tensor | builtins.float) -> Tensor:
        """where(mask, value, input), in the dtype of input. Absent entries stay absent."""
    def masked_fill_(self, mask: Tensor, value: Tensor | builtins.float) -> Tensor:
        """masked_fill, in place."""
    def masked_scatter(self, mask: Tensor, source: Tensor) -> Tensor:
        """A copy with the first elements of source where mask is true."""
    def masked_scatter_(self, mask: Tensor, source: Tensor) -> Tensor:
        """masked_scatter, in place."""
    def masked_select(self, mask: Tensor) -> Tensor:
        """A vector of the elements at which mask is true."""
    def matmul(self, other: Tensor) -> Tensor:
        """The matrix product, in any layouts. It is sparse if both factors are."""
    max = _methods.max
    def maximum(self, other: Tensor | builtins.float) -> Tensor:
        """The larger one. Ties share the gradient."""
    def mean(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False, dtype: _types.dtype | None = None) -> Tensor:
        """sum / count."""
    median = _methods.median
    min = _methods.min
    def minimum(self, other: Tensor | builtins.float) -> Tensor:
        """The smaller one. Ties share the gradient."""
    def mm(self, mat2: Tensor) -> Tensor:
        """matmul of two matrices."""
    mode = _statistics.mode
    moveaxis = _shapes.moveaxis
    def movedim(self, source: builtins.int | collections.abc.Sequence[builtins.int], destination: builtins.int | collections.abc.Sequence[builtins.int]) -> Tensor:
        """Moves dimensions to other places. The rest keep their order."""
    def mul(self, other: Tensor | builtins.float) -> Tensor:
        """input * other, stored where every sparse operand is."""
    def mul_(self, other: Tensor | builtins.float) -> Tensor:
        """mul, in place."""
    def multinomial(self, num_samples: builtins.int, replacement: builtins.bool = False, *, generator: _random.Generator | None = None) -> Tensor:
        """Positions in a vector, or in each row, drawn in proportion to its entries. The weights may have any layout, and cost what they store. An absent position is never drawn."""
    def multiply(self, other: Tensor | builtins.float) -> Tensor:
        """input * other, stored where every sparse operand is."""
    def multiply_(self, other: Tensor | builtins.float) -> Tensor:
        """mul, in place."""
    def mv(self, vec: Tensor) -> Tensor:
        """matmul of a matrix and a vector."""
    def nan_to_num(self, nan: builtins.float | None = None, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
        """Numbers in place of NaN and the infinities: by default 0 and the ends of the dtype's range."""
    def nan_to_num_(self, nan: builtins.float | None = None, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
        """nan_to_num, in place."""
    def nanmean(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The mean of what is not NaN."""
    def nansum(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The sum of what is not NaN."""
    def narrow(self, dim: builtins.int, start: builtins.int, length: builtins.int) -> Tensor:
        """length positions from start. A view of a strided tensor."""
    @property
    def nbytes(self) -> builtins.int | typing.Any:
        """Bytes of the stored values, indices and mask; None where `nnz` is."""
    @property
    def ndim(self) -> builtins.int:
        """The count of dimensions."""
    def ndimension(self) -> builtins.int:
        """The count of dimensions."""
    def ne(self, other: Tensor | builtins.float) -> Tensor:
        """input != other."""
    def ne_(self, other: Tensor | builtins.float) -> Tensor:
        """ne, in place."""
    def neg(self) -> Tensor:
        """-x."""
    def neg_(self) -> Tensor:
        """neg, in place."""
    def negative(self) -> Tensor:
        """-x."""
    def negative_(self) -> Tensor:
        """neg, in place."""
    def nelement(self) -> builtins.int | typing.Any:
        """The product of the shape; None where a size is."""
    new = _typed.new
    new_empty = _creation.new_empty
    new_full = _creation.new_full
    new_ones = _creation.new_ones
    new_tensor = _creation.new_tensor
    new_zeros = _creation.new_zeros
    @property
    def nnz(self) -> builtins.int | typing.Any:
        """The count of stored scalars.

        Stored zeros count, and so does every element of a block or of a strided tensor. It is None
        for a tensor on the meta device whose count would depend on values.

        Example:
            >>> sg.eye(4).to_sparse_csr().nnz
            4
            >>> sg.eye(4).to_sparse_bsr((2, 2)).nnz
            8
        """
    nonzero = _positions.nonzero
    def norm(self, p: builtins.float | str = 2, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """sum(|x|^p)^(1/p), for p from 0 to infinity."""
    normal_ = _random.normal_
    def not_equal(self, other: Tensor | builtins.float) -> Tensor:
        """input != other."""
    def not_equal_(self, other: Tensor | builtins.float) -> Tensor:
        """ne, in place."""
    def numel(self) -> builtins.int | typing.Any:
        """The product of the shape; None where a size is."""
    numpy = _numpy.numpy
    def outer(self, vec2: Tensor) -> Tensor:
        """out[i, j] = input[i] * vec2[j]. It is sparse if either vector is."""
    def permute(self, *args: builtins.int | collections.abc.Sequence[builtins.int], dims: builtins.int | collections.abc.Sequence[builtins.int] = ()) -> Tensor:
        """Dimension i is dimension dims[i] of the input. A view of a strided tensor."""
    def pow(self, exponent: Tensor | builtins.float) -> Tensor:
        """input^exponent."""
    def pow_(self, exponent: Tensor | builtins.float) -> Tensor:
        """pow, in place."""
    def prod(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False, dtype: _types.dtype | None = None) -> Tensor:
        """The product over dim, or over everything."""
    def quantile(self, q: Tensor | builtins.float, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear') -> Tensor:
        """The element at the fraction q of the ascending order. A vector q adds a first dimension."""
    def rad2deg(self) -> Tensor:
        """x * 180 / pi."""
    def rad2deg_(self) -> Tensor:
        """rad2deg, in place."""
    def reciprocal(self) -> Tensor:
        """1 / x. Refuses a plain sparse tensor, which it would fill."""
    def reciprocal_(self) -> Tensor:
        """reciprocal, in place."""
    register_hook = _methods.register_hook
    def relu(self) -> Tensor:
        """max(x, 0), with gradient 0 at 0."""
    def relu_(self) -> Tensor:
        """relu, in place."""
    def remainder(self, other: Tensor | builtins.float) -> Tensor:
        """input - other * floor(input / other)."""
    def remainder_(self, other: Tensor | builtins.float) -> Tensor:
        """remainder, in place."""
    repeat = _positions.repeat
    repeat_interleave = _positions.repeat_interleave
    @property
    def requires_grad(self) -> builtins.bool:
        """Whether gradients reach it."""
    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None: ...
    def requires_grad_(self, requires_grad: builtins.bool = True) -> Tensor:
        """Makes a leaf collect gradients, or stop."""
    def reshape(self, *args: builtins.int | collections.abc.Sequence[builtins.int], shape: builtins.int | collections.abc.Sequence[builtins.int] = ()) -> Tensor:
        """The same elements in another shape, in which -1 stands for the rest."""
    reshape_as = _shapes.reshape_as
    def retain_grad(self) -> None:
        """Makes a result keep the sum of its gradients in `grad`, as a leaf does."""
    @property
    def retains_grad(self) -> builtins.bool:
        """Whether it keeps its gradient though it is no leaf."""
    def roll(self, shifts: builtins.int | collections.abc.Sequence[builtins.int], dims: builtins.int | collections.abc.Sequence[builtins.int] | None = None) -> Tensor:
        """A copy with position i along dims moved to (i + shift) mod size."""
    def round(self) -> Tensor:
        """The nearest integer; halves go to the even one."""
    def round_(self) -> Tensor:
        """round, in place."""
    def row_indices(self) -> Tensor:
        """A copy of each row index of CSC or BSC."""
    def rsqrt(self) -> Tensor:
        """x^(-1/2). Refuses a plain sparse tensor, which it would fill."""
    def rsqrt_(self) -> Tensor:
        """rsqrt, in place."""
    scatter = _positions.scatter
    scatter_ = _positions.scatter_
    def scatter_add(self, dim: builtins.int, index: Tensor, src: Tensor) -> Tensor:
        """A copy with out[index[i, j], j] += src[i, j] for dim 0."""
    def scatter_add_(self, dim: builtins.int, index: Tensor, src: Tensor) -> Tensor:
        """scatter_add, in place."""
    def scatter_reduce(self, dim: builtins.int, index: Tensor, src: Tensor, reduce: str, *, include_self: builtins.bool = True) -> Tensor:
        """scatter with the 'sum', 'prod', 'mean', 'amax' or 'amin' of what arrives at each position."""
    def scatter_reduce_(self, dim: builtins.int, index: Tensor, src: Tensor, reduce: str, *, include_self: builtins.bool = True) -> Tensor:
        """scatter_reduce, in place."""
    def select(self, dim: builtins.int, index: builtins.int) -> Tensor:
        """One position, without its dimension. A view of a strided tensor."""
    @property
    def shape(self) -> Size:
        """The size of each dimension; None for one that the meta device cannot know."""
    def sigmoid(self) -> Tensor:
        """1 / (1 + e^-x). Refuses a plain sparse tensor, which it would fill."""
    def sigmoid_(self) -> Tensor:
        """sigmoid, in place."""
    def sign(self) -> Tensor:
        """-1, 0 or 1; 0 for NaN."""
    def sign_(self) -> Tensor:
        """sign, in place."""
    def sin(self) -> Tensor:
        """sin(x)."""
    def sin_(self) -> Tensor:
        """sin, in place."""
    def sinc(self) -> Tensor:
        """sin(pi x) / (pi x), and 1 at 0. Refuses a plain sparse tensor, which it would fill."""
    def sinc_(self) -> Tensor:
        """sinc, in place."""
    def sinh(self) -> Tensor:
        """(e^x - e^-x) / 2."""
    def sinh_(self) -> Tensor:
        """sinh, in place."""
    size = _methods.size
    def softmax(self, dim: builtins.int, dtype: _types.dtype | None = None) -> Tensor:
        """e^x / sum(e^x) along dim. Refuses a plain sparse tensor, which it would fill."""
    sort = _positions.sort
    def sparse_dim(self) -> builtins.int:
        """The count of sparse dimensions."""
    def sparse_mask(self, mask: Tensor) -> Tensor:
        """This tensor's entries where the sparse mask stores one, on mask's pattern."""
    split = _positions.split
    split_with_sizes = _positions.split_with_sizes
    def sqrt(self) -> Tensor:
        """x^(1/2)."""
    def sqrt_(self) -> Tensor:
        """sqrt, in place."""
    def square(self) -> Tensor:
        """x^2."""
    def square_(self) -> Tensor:
        """square, in place."""
    def squeeze(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None) -> Tensor:
        """Drops those of dim, or of all dimensions, whose size is 1."""
    def std(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Tensor:
        """The root of var."""
    def stride(self, dim: builtins.int | None = None) -> typing.Any:
        """The steps between elements, in elements, or the one along `dim`."""
    def sub(self, other: Tensor | builtins.float, *, alpha: builtins.float = 1) -> Tensor:
        """input - alpha * other. Two sparse tensors give the union of their patterns."""
    def sub_(self, other: Tensor | builtins.float, *, alpha: builtins.float = 1) -> Tensor:
        """sub, in place."""
    def subtract(self, other: Tensor | builtins.float, *, alpha: builtins.float = 1) -> Tensor:
        """input - alpha * other. Two sparse tensors give the union of their patterns."""
    def subtract_(self, other: Tensor | builtins.float, *, alpha: builtins.float = 1) -> Tensor:
        """sub, in place."""
    def sum(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, keepdim: builtins.bool = False, dtype: _types.dtype | None = None) -> Tensor:
        """The sum over dim, or over everything."""
    swapaxes = _shapes.swapaxes
    def t(self) -> Tensor:
        """The transpose of a matrix."""
    def take(self, index: Tensor) -> Tensor:
        """The elements at row-major positions, in the shape of index."""
    def take_along_dim(self, indices: Tensor, dim: builtins.int | None = None) -> Tensor:
        """gather, with broadcasting along the other dimensions."""
    def tan(self) -> Tensor:
        """tan(x)."""
    def tan_(self) -> Tensor:
        """tan, in place."""
    def tanh(self) -> Tensor:
        """tanh(x)."""
    def tanh_(self) -> Tensor:
        """tanh, in place."""
    tensor_split = _shapes.tensor_split
    tile = _shapes.tile
    to = _methods.to
    def to_dense(self) -> Tensor:
        """The strided form, with zeros at unstored entries. A mask is kept."""
    to_scipy = _exchange.to_scipy
    def to_sparse(self, sparse_dim: builtins.int | None = None, *, layout: _types.layout = _types.layout.sparse_coo, blocksize: builtins.int | collections.abc.Sequence[builtins.int] | None = None, dense_dim: builtins.int | None = None) -> Tensor:
        """The nonzeros, or stored entries, in a sparse layout.

        Note:
            - Every element of a stored block or dense slice is a stored entry. So converting to
              blocks or dense dimensions adds stored zeros, and converting back keeps them.
            - The shape must be a multiple of `blocksize`.
            - Of a masked tensor, it stores the present entries.
            - For 2:4, see `sparse.to_sparse_semi_structured`.
        """
    def to_sparse_bsc(self, blocksize: builtins.int | collections.abc.Sequence[builtins.int], dense_dim: builtins.int | None = None) -> Tensor:
        """to_sparse, by columns of blocks."""
    def to_sparse_bsr(self, blocksize: builtins.int | collections.abc.Sequence[builtins.int], dense_dim: builtins.int | None = None) -> Tensor:
        """to_sparse, by rows of blocks."""
    def to_sparse_coo(self) -> Tensor:
        """The nonzeros, or stored entries, in COO."""
    def to_sparse_csc(self, dense_dim: builtins.int | None = None) -> Tensor:
        """to_sparse, by columns."""
    def to_sparse_csr(self, dense_dim: builtins.int | None = None) -> Tensor:
        """to_sparse, by rows."""
    to_tensor = _methods.to_tensor
    to_torch = _exchange.to_torch
    tolist = _numpy.tolist
    topk = _positions.topk
    def trace(self) -> Tensor:
        """The sum of a matrix's main diagonal."""
    def transpose(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """Swaps two dimensions. CSR becomes CSC and BSR becomes BSC. A view, but for COO."""
    def tril(self, diagonal: builtins.int = 0) -> Tensor:
        """The entries on and below a diagonal, in the same layout."""
    def tril_(self, diagonal: builtins.int = 0) -> Tensor:
        """tril, in place."""
    def triu(self, diagonal: builtins.int = 0) -> Tensor:
        """The entries on and above a diagonal, in the same layout."""
    def triu_(self, diagonal: builtins.int = 0) -> Tensor:
        """triu, in place."""
    def true_divide(self, other: Tensor | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or 'floor' it is rounded so, and integers stay integers."""
    def true_divide_(self, other: Tensor | builtins.float, *, rounding_mode: str | None = None) -> Tensor:
        """div, in place."""
    def trunc(self) -> Tensor:
        """The nearest integer towards zero."""
    def trunc_(self) -> Tensor:
        """trunc, in place."""
    def trunc_divide(self, other: Tensor | builtins.float) -> Tensor:
        """Divides, and rounds the quotient towards zero.

        This is PyTorch's `div` with `rounding_mode="trunc"`.

        Args:
            input: The dividend, a tensor or a number.
            other: The divisor, a tensor or a number. The two broadcast.

        Returns:
            trunc(input / other). Integers give integers.

        Raises:
            ValueError: An integer is divided by zero.

        Example:
            >>> sg.trunc_divide(sg.tensor([7, -7]), 2).tolist()
            [3, -3]
        """
    def trunc_divide_(self, other: Tensor | builtins.float) -> Tensor:
        """trunc_divide, in place."""
    type = _typed.type_of
    type_as = _methods.type_as
    unbind = _positions.unbind
    def unflatten(self, dim: builtins.int, sizes: builtins.int | collections.abc.Sequence[builtins.int]) -> Tensor:
        """Splits dim into sizes, in which -1 stands for the rest."""
    def unfold(self, dimension: builtins.int, size: builtins.int, step: builtins.int) -> Tensor:
        """Windows along a dimension, with their elements last. A view, or COO for a sparse tensor."""
    uniform_ = _random.uniform_
    unique = _positions.unique
    unique_consecutive = _positions.unique_consecutive
    def unsqueeze(self, dim: builtins.int) -> Tensor:
        """Inserts a dimension of size 1."""
    def values(self) -> Tensor:
        """The stored values in canonical order: a differentiable view.

        Note:
            - The shape is [count, dense...] for COO, and [batch..., count, dense...] for CSR and
              CSC. For BSR and BSC it is [batch..., count, height, width, dense...].
            - For 2:4 the shape is [rows, columns / 2], and `t()` leaves the values as they are.
            - If the items of a batch store different counts, this and the index accessors raise
              ShapeError. Use `x[i]` or `flat_values()`.
        """
    def var(self, dim: builtins.int | collections.abc.Sequence[builtins.int] | None = None, unbiased: builtins.bool = True, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Tensor:
        """sum((x - mean)^2) / (count - correction); the correction is 1 by default."""
    def view(self, *args: builtins.int | collections.abc.Sequence[builtins.int], shape: builtins.int | collections.abc.Sequence[builtins.int] = ()) -> Tensor:
        """reshape, refusing to copy."""
    view_as = _shapes.view_as
    def with_values(self, values: Tensor) -> Tensor:
        """Returns a tensor with this pattern and other values.

        The pattern is shared, so nothing is sorted or checked again. Use it to apply a function
        to the stored entries alone.

        Args:
            values: A strided tensor with the shape of `values()` or of `flat_values()`.

        Returns:
            A tensor with this layout and the dtype of `values`, differentiable in `values`. An
            entry is absent if it is absent in either.

        Raises:
            ShapeError: `values` has another shape.

        Example:
            >>> a = sg.tensor([[1, 0], [0, 2]]).to_sparse_csr()
            >>> a.with_values(a.values() + 10).to_dense().tolist()
            [[11, 0], [0, 12]]
        """
    def xlogy(self, other: Tensor | builtins.float) -> Tensor:
        """input * ln(other), and 0 where input is 0. It keeps the pattern of a sparse input."""
    def xlogy_(self, other: Tensor | builtins.float) -> Tensor:
        """xlogy, in place."""
    zero_ = _methods.zero_

def _apply_function(name: str, inputs: collections.abc.Sequence[Tensor], forward: collections.abc.Callable[..., typing.Any], backward: collections.abc.Callable[..., typing.Any], jvp: collections.abc.Callable[..., typing.Any] | None) -> list[Tensor]: ...
def _argmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the median."""
def _argsort(input: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    """The indices of sort."""
def _as_builtin(arg0: object) -> collections.abc.Callable[..., typing.Any]: ...
def _assembler(arg0: Tensor, arg1: int | collections.abc.Sequence[int], arg2: _types.layout, arg3: int | collections.abc.Sequence[int] | None) -> collections.abc.Callable[..., typing.Any]: ...
def _attention_parameters(arg0: int, arg1: int, arg2: int, arg3: int, arg4: float, arg5: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _backward(outputs: collections.abc.Sequence[Tensor], seeds: collections.abc.Sequence[Tensor | None], retain_graph: bool | None, create_graph: bool, inputs: collections.abc.Sequence[Tensor]) -> None: ...
def _batch_norm_layer(arg0: Tensor, arg1: int, arg2: Tensor | None, arg3: Tensor | None, arg4: Tensor | None, arg5: Tensor | None, arg6: Tensor | None, arg7: float, arg8: float | None, arg9: bool, arg10: bool) -> Tensor: ...
def _batches(arg0: collections.abc.Sequence[Tensor], arg1: int, arg2: bool, arg3: bool, arg4: object) -> collections.abc.Callable[..., typing.Any]: ...
def _begin_autocast(arg0: _types.device | str, arg1: _types.dtype, arg2: bool) -> None: ...
def _begin_private_draws(arg0: int) -> None: ...
def _block_diag(tensors: collections.abc.Sequence[Tensor]) -> Tensor:
    """Matrices along a diagonal."""
def _broadcast_tensors(tensors: collections.abc.Sequence[Tensor]) -> list[Tensor]:
    """Each tensor, expanded to the common shape."""
def _builtin_case(arg0: int, arg1: str, arg2: int) -> tuple[object, list[Tensor]]: ...
def _builtin_case_names() -> list[tuple[str, list[str]]]: ...
def _call_per_rank(arg0: object, arg1: tuple[typing.Any, ...], arg2: dict[str, typing.Any]) -> typing.Any: ...
def _canonical_device(arg0: str) -> str: ...
def _carry_state(arg0: Tensor, arg1: dict[str, typing.Any]) -> None: ...
def _cell_parameters(arg0: int, arg1: int, arg2: int, arg3: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _check_dropout(arg0: float) -> None: ...
def _check_fits(caller: str, numbers: Tensor | float, dtype: _types.dtype) -> None: ...
def _check_group_settings(arg0: str, arg1: tuple[typing.Any, ...], arg2: dict[str, typing.Any]) -> None: ...
def _check_groups(arg0: int, arg1: int) -> None: ...
def _check_lbfgs(arg0: dict[str, typing.Any], arg1: int) -> None: ...
def _check_lbfgs_states(arg0: collections.abc.Sequence[Tensor], arg1: collections.abc.Sequence[dict[str, typing.Any]]) -> None: ...
def _check_linear(arg0: Tensor, arg1: Tensor | None, arg2: bool) -> None: ...
def _check_loadable(arg0: str, arg1: Tensor, arg2: Tensor) -> None: ...
def _check_loaded_groups(arg0: collections.abc.Sequence[collections.abc.Sequence[str | bytes]], arg1: collections.abc.Sequence[str | bytes], arg2: collections.abc.Sequence[int]) -> None: ...
def _check_loaded_state(arg0: str, arg1: str, arg2: tuple[typing.Any, ...], arg3: dict[str, typing.Any], arg4: Tensor, arg5: dict[str, typing.Any]) -> None: ...
def _check_new_parameters(arg0: collections.abc.Sequence[Tensor], arg1: collections.abc.Sequence[Tensor]) -> None: ...
def _check_same(arg0: object, arg1: str, arg2: str) -> None: ...
def _check_table(arg0: Tensor, arg1: int | None) -> None: ...
def _checkpoint(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor]) -> list[Tensor]: ...
def _chunk(input: Tensor, chunks: int, dim: int = 0) -> list[Tensor]:
    """split into at most chunks pieces."""
def _clip_norm(arg0: collections.abc.Sequence[Tensor], arg1: float, arg2: tuple[typing.Any, ...]) -> Tensor: ...
def _clip_value(arg0: collections.abc.Sequence[Tensor], arg1: float) -> None: ...
def _coloured_jacobian(arg0: collections.abc.Callable[..., typing.Any], arg1: Tensor, arg2: bool) -> tuple[collections.abc.Callable[..., typing.Any], collections.abc.Callable[..., typing.Any], collections.abc.Callable[..., typing.Any]]: ...
def _combine_sizes(arg0: int, arg1: str, arg2: int) -> int | typing.Any: ...
def _compare_sizes(arg0: int, arg1: str, arg2: int) -> bool: ...
def _convolution_parameters(arg0: int, arg1: int, arg2: int, arg3: int | collections.abc.Sequence[int], arg4: int, arg5: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _cummax(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """(values, indices) of the largest elements so far along dim. Refuses a plain sparse tensor, which it would fill."""
def _cummin(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """(values, indices) of the smallest elements so far along dim. Refuses a plain sparse tensor, which it would fill."""
def _data_parallel(arg0: collections.abc.Sequence[tuple[str, Tensor]], arg1: collections.abc.Sequence[tuple[str, Tensor]], arg2: object, arg3: int) -> list[collections.abc.Callable[..., typing.Any]]: ...
def _densify(arg0: collections.abc.Sequence[Tensor]) -> None: ...
def _drawing_from(arg0: _random.Generator | None, arg1: collections.abc.Callable[..., typing.Any]) -> typing.Any: ...
def _dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """In training, zeroes each stored entry with probability p and divides the rest by 1 - p."""
def _einsum(equation: str, operands: collections.abc.Sequence[Tensor]) -> Tensor:
    """A sum of products of strided tensors in Einstein's notation."""
def _embedding_parameters(arg0: int, arg1: int, arg2: int | None, arg3: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _encoder_layer(arg0: object, arg1: object, arg2: object, arg3: object, arg4: object, arg5: object, arg6: object, arg7: object, arg8: bool) -> typing.Any: ...
def _end_autocast() -> None: ...
def _end_private_draws() -> None: ...
def _export(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: collections.abc.Sequence[str | bytes], arg3: collections.abc.Sequence[tuple[typing.Any, ...]], arg4: collections.abc.Sequence[tuple[str, Tensor]], arg5: collections.abc.Sequence[tuple[str, Tensor]], arg6: collections.abc.Callable[..., typing.Any]) -> typing.Any: ...
def _export_dlpack(arg0: Tensor, arg1: bool, arg2: bool, arg3: bool) -> typing.Any: ...
def _fill_(input: Tensor, value: float) -> Tensor:
    """Sets every stored entry."""
def _fill_results(arg0: object, arg1: collections.abc.Sequence[object], arg2: collections.abc.Sequence[object], arg3: bool, arg4: int) -> None: ...
def _finfo(type: _types.dtype) -> tuple[typing.Any, ...]: ...
def _flip(input: Tensor, dims: int | collections.abc.Sequence[int]) -> Tensor:
    """A copy with the order along dims reversed."""
def _forget_originals(arg0: Tensor) -> None: ...
def _from_parts(layout: _types.layout, size: int | collections.abc.Sequence[int], masked: bool, parts: collections.abc.Sequence[Tensor]) -> Tensor:
    """The reverse of to_parts. Indices are checked."""
def _functional_jvp(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: collections.abc.Sequence[Tensor], arg3: bool) -> tuple[list[Tensor], list[Tensor]]: ...
def _fuse_linear_layers(arg0: Tensor, arg1: collections.abc.Sequence[tuple[Tensor, Tensor | None]]) -> tuple[Tensor, int]: ...
def _generator_state(arg0: _random.Generator | None) -> tuple[int, int]: ...
def _get_limits() -> tuple[typing.Any, ...]: ...
def _grad(outputs: collections.abc.Sequence[Tensor], inputs: collections.abc.Sequence[Tensor], seeds: collections.abc.Sequence[Tensor | None], retain_graph: bool | None, create_graph: bool, allow_unused: bool) -> list[Tensor]: ...
def _gradcheck(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: collections.abc.Sequence[Tensor] | None, arg3: float | None, arg4: float, arg5: float | None, arg6: bool, arg7: bool | None, arg8: float, arg9: int, arg10: bool, arg11: bool) -> dict[str, object]: ...
def _gradient(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor]) -> list[Tensor]: ...
def _gradients_in_place(arg0: collections.abc.Sequence[Tensor], arg1: collections.abc.Sequence[Tensor], arg2: collections.abc.Sequence[Tensor], arg3: bool) -> list[Tensor]: ...
def _gradual_pruning(arg0: collections.abc.Sequence[tuple[str, Tensor]], arg1: collections.abc.Sequence[tuple[collections.abc.Sequence[Tensor], bool]], arg2: float, arg3: int, arg4: int, arg5: int, arg6: str) -> list[collections.abc.Callable[..., typing.Any]]: ...
def _hessian(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: bool, arg3: _types.layout) -> list[list[Tensor]]: ...
def _hold_the_same(arg0: Tensor, arg1: Tensor) -> bool: ...
def _hvp(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: collections.abc.Sequence[Tensor], arg3: bool) -> tuple[typing.Any, ...]: ...
def _iinfo(type: _types.dtype) -> tuple[typing.Any, ...]: ...
def _import_dlpack(arg0: object) -> Tensor: ...
def _initial_lengths(arg0: Tensor, arg1: int | None) -> Tensor: ...
def _invariant_checks_enabled() -> bool: ...
def _is_in_forward_mode() -> bool: ...
def _is_stand_in(arg0: int) -> bool: ...
def _jacobian(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: bool, arg3: _types.layout) -> list[list[Tensor]]: ...
def _jvp(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: collections.abc.Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]: ...
def _kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """(values, indices) of the k-th smallest elements along dim."""
def _laid_like(arg0: Tensor, arg1: Tensor) -> Tensor: ...
def _lbfgs_step(arg0: dict[str, typing.Any], arg1: int, arg2: collections.abc.Sequence[Tensor], arg3: collections.abc.Sequence[dict[str, typing.Any]], arg4: collections.abc.Callable[..., typing.Any]) -> None: ...
def _leaky_relu(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, else negative_slope * x."""
def _linalg_eigh(A: Tensor, UPLO: str = 'L') -> tuple[Tensor, Tensor]:
    """(eigenvalues, eigenvectors) of each strided symmetric matrix."""
def _linalg_norm(A: Tensor, ord: float | None = None, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The norm of vectors along one dimension, or of matrices along two."""
def _linalg_qr(A: Tensor, mode: str = 'reduced') -> tuple[Tensor, Tensor]:
    """(Q, R) of each strided matrix."""
def _linalg_slogdet(A: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of each determinant, and the logarithm of its magnitude."""
def _linear_parameters(arg0: int, arg1: int, arg2: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _list_entries(arg0: str, arg1: collections.abc.Sequence[Tensor], arg2: _types.layout, arg3: int | collections.abc.Sequence[int], arg4: int | collections.abc.Sequence[int] | None) -> typing.Any: ...
def _list_stored(arg0: Tensor) -> typing.Any: ...
def _load(arg0: os.PathLike[str] | str | bytes, arg1: _types.device | str) -> typing.Any: ...
def _load_program(arg0: os.PathLike[str] | str | bytes, arg1: _types.device | str | None) -> typing.Any: ...
def _mark_as_copy(arg0: Tensor, arg1: object) -> None: ...
def _max(input: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """(values, indices) of the largest elements along dim."""
def _median(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The middle element, or the lower of two."""
def _meshgrid(tensors: collections.abc.Sequence[Tensor], indexing: str = 'ij') -> list[Tensor]:
    """Each vector, expanded along the dimensions of the others."""
def _min(input: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """(values, indices) of the smallest elements along dim."""
def _mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """(values, indices) of the commonest elements along dim."""
def _mpi_members() -> typing.Any: ...
def _new_generator() -> typing.Any: ...
def _new_original() -> typing.Any: ...
def _next_rates(arg0: str, arg1: dict[str, typing.Any], arg2: collections.abc.Sequence[tuple[float, float]], arg3: float, arg4: bool) -> list[float]: ...
def _nonzero(input: Tensor) -> Tensor:
    """The [count, ndim] coordinates of the nonzeros."""
def _norm_parameters(arg0: int | collections.abc.Sequence[int], arg1: bool, arg2: bool, arg3: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _notes_on_pattern(arg0: Tensor) -> typing.Any: ...
def _one_cycle(arg0: dict[str, typing.Any], arg1: float, arg2: float, arg3: float, arg4: float) -> float: ...
def _parameters_to_vector(arg0: collections.abc.Sequence[Tensor]) -> Tensor: ...
def _plateau_rates(arg0: dict[str, typing.Any], arg1: tuple[typing.Any, ...], arg2: float, arg3: collections.abc.Sequence[float], arg4: collections.abc.Sequence[float]) -> tuple[tuple[typing.Any, ...], list[float]]: ...
def _randint(low: int, high: int, size: int | collections.abc.Sequence[int], *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None) -> Tensor:
    """Uniform integers on [low, high)."""
def _randint_like(input: Tensor, low: int, high: int, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None, memory_format: _types.memory_format | None = None) -> Tensor:
    """Uniform integers on [low, high), on the pattern of input."""
def _read_edges(arg0: os.PathLike[str] | str | bytes, arg1: tuple[typing.Any, ...]) -> Tensor: ...
def _read_libsvm(arg0: os.PathLike[str] | str | bytes, arg1: tuple[typing.Any, ...]) -> tuple[typing.Any, ...]: ...
def _read_named_edges(arg0: os.PathLike[str] | str | bytes, arg1: tuple[typing.Any, ...]) -> tuple[typing.Any, ...]: ...
def _read_size(arg0: int) -> int: ...
def _record_gradients(arg0: Tensor) -> list[collections.abc.Callable[..., typing.Any]]: ...
def _recurrent_layers(arg0: Tensor, arg1: Tensor | None, arg2: Tensor | None, arg3: collections.abc.Sequence[Tensor | None], arg4: tuple[typing.Any, ...], arg5: bool) -> tuple[typing.Any, ...]: ...
def _recurrent_parameters(arg0: tuple[typing.Any, ...], arg1: int, arg2: int, arg3: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _refuse_tangent(arg0: Tensor, arg1: str, arg2: str) -> None: ...
def _register_hook(tensor: Tensor, hook: collections.abc.Callable[..., typing.Any]) -> collections.abc.Callable[..., typing.Any]: ...
def _repeat(input: Tensor, counts: int | collections.abc.Sequence[int]) -> Tensor:
    """Whole copies side by side, this many along each dimension. More counts add dimensions."""
def _repeat_interleave(input: Tensor, repeats: Tensor | float, dim: int | None = None) -> Tensor:
    """Each position along dim, repeats times."""
def _reset_affine(arg0: Tensor, arg1: Tensor | None) -> None: ...
def _reset_attention(arg0: collections.abc.Sequence[Tensor], arg1: Tensor | None) -> None: ...
def _reset_cell(arg0: collections.abc.Sequence[Tensor], arg1: Tensor) -> None: ...
def _reset_norm(arg0: collections.abc.Sequence[tuple[str, Tensor]]) -> None: ...
def _reset_recurrent(arg0: collections.abc.Sequence[Tensor | None]) -> None: ...
def _reused_logdet() -> collections.abc.Callable[..., typing.Any]: ...
def _reused_solver(arg0: str, arg1: float, arg2: int | None, arg3: object) -> collections.abc.Callable[..., typing.Any]: ...
def _rigl(arg0: collections.abc.Sequence[tuple[str, Tensor]], arg1: collections.abc.Sequence[tuple[collections.abc.Sequence[Tensor], bool]], arg2: int, arg3: float, arg4: int | None, arg5: int | None) -> list[collections.abc.Callable[..., typing.Any]]: ...
def _rnn_pad_sequence(sequences: collections.abc.Sequence[Tensor], batch_first: bool = False, padding_value: float = 0, padding_side: str = 'right') -> Tensor:
    """Tensors of [length, ...] as one of [longest, batch, ...], whose padding holds a value."""
def _run_command(arg0: collections.abc.Sequence[str | bytes], arg1: collections.abc.Callable[..., typing.Any]) -> int: ...
def _running_statistics(arg0: int, arg1: bool, arg2: tuple[typing.Any, ...]) -> list[tuple[str, Tensor]]: ...
def _save(arg0: object, arg1: os.PathLike[str] | str | bytes) -> None: ...
def _scatter(input: Tensor, dim: int, index: Tensor, src: Tensor | float) -> Tensor:
    """A copy with out[index[i, j], j] = src[i, j] for dim 0."""
def _scatter_(input: Tensor, dim: int, index: Tensor, src: Tensor | float) -> Tensor:
    """scatter, in place."""
def _searchsorted(sorted_sequence: Tensor, input: Tensor, right: bool = False) -> Tensor:
    """For each value, the count of sorted elements below it, or with right not above it."""
def _set(arg0: collections.abc.Sequence[tuple[str, Tensor]], arg1: collections.abc.Sequence[tuple[collections.abc.Sequence[Tensor], bool]], arg2: int, arg3: float, arg4: int | None) -> list[collections.abc.Callable[..., typing.Any]]: ...
def _set_generator_state(arg0: _random.Generator | None, arg1: tuple[int, int]) -> None: ...
def _set_grad_enabled(mode: bool) -> None: ...
def _set_invariant_checks(arg0: bool) -> None: ...
def _set_limits(arg0: tuple[typing.Any, ...]) -> None: ...
def _share_array(arg0: numpy.typing.NDArray[typing.Any], arg1: _types.dtype, arg2: object) -> Tensor: ...
def _share_tensor(arg0: Tensor, arg1: numpy.dtype[typing.Any]) -> numpy.typing.NDArray[typing.Any]: ...
def _silu(input: Tensor) -> Tensor:
    """x * sigmoid(x)."""
def _solver(arg0: Tensor, arg1: str, arg2: float, arg3: int | None, arg4: object, arg5: int | None, arg6: Tensor | None) -> dict[str, typing.Any]: ...
def _sort(input: Tensor, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """(values, indices) in order along dim."""
def _sparse_bsc_tensor(ccol_indices: Tensor, row_indices: Tensor, values: Tensor, size: int | collections.abc.Sequence[int], *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor from its compressed columns of blocks."""
def _sparse_bsr_tensor(crow_indices: Tensor, col_indices: Tensor, values: Tensor, size: int | collections.abc.Sequence[int], *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor from its compressed rows of blocks."""
def _sparse_coo_tensor(indices: Tensor, values: Tensor, size: int | collections.abc.Sequence[int], *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """Entry k has the coordinates indices[:, k] and the value values[k]."""
def _sparse_csc_tensor(ccol_indices: Tensor, row_indices: Tensor, values: Tensor, size: int | collections.abc.Sequence[int], *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor from its compressed columns."""
def _sparse_csr_tensor(crow_indices: Tensor, col_indices: Tensor, values: Tensor, size: int | collections.abc.Sequence[int], *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor from its compressed rows."""
def _sparse_diags(diagonals: collections.abc.Sequence[Tensor], offsets: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int] | None = None, layout: _types.layout = _types.layout.sparse_csr, blocksize: int | collections.abc.Sequence[int] | None = None) -> Tensor:
    """A matrix that stores each vector along the diagonal of that offset."""
def _sparse_log_softmax(input: Tensor, dim: int) -> Tensor:
    """The logarithm of sparse.softmax, at the stored entries."""
def _sparse_mm(mat1: Tensor, mat2: Tensor, reduce: str = 'sum') -> Tensor:
    """The 'sum', 'mean', 'amax' or 'amin' of mat1[i, k] * mat2[k, j] over the stored k of each row."""
def _sparse_scatter_mm(blocks: Tensor, others: Tensor, indices: Tensor, size: int) -> Tensor:
    """Zeros of [size, m, n], with out[r] += blocks[p] @ others[q] for each (r, p, q) in indices."""
def _sparse_softmax(input: Tensor, dim: int) -> Tensor:
    """e^x / sum(e^x) over the stored entries along dim, on the same pattern."""
def _sparse_spdiags(diagonals: Tensor, offsets: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int], layout: _types.layout = _types.layout.sparse_coo) -> Tensor:
    """A matrix with out[j - offsets[d], j] = diagonals[d, j]."""
def _sparsify(arg0: collections.abc.Sequence[tuple[str, collections.abc.Sequence[tuple[str, Tensor | None]], collections.abc.Sequence[Tensor]]], arg1: collections.abc.Sequence[str | bytes], arg2: float, arg3: str, arg4: _types.layout, arg5: int | collections.abc.Sequence[int] | None) -> list[int]: ...
def _split(input: Tensor, size: int, dim: int = 0) -> list[Tensor]:
    """Pieces of this size along dim; the last may be shorter."""
def _split_with_sizes(input: Tensor, split_sizes: int | collections.abc.Sequence[int], dim: int = 0) -> list[Tensor]:
    """Pieces of these sizes along dim."""
def _stands_for_view(arg0: Tensor) -> bool: ...
def _step_group(arg0: str, arg1: tuple[typing.Any, ...], arg2: dict[str, typing.Any], arg3: object) -> None: ...
def _strided_form(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[Tensor], arg2: bool) -> tuple[object, list[Tensor]]: ...
def _substituted(arg0: collections.abc.Callable[..., typing.Any], arg1: collections.abc.Sequence[tuple[str, Tensor]], arg2: collections.abc.Mapping[str, Tensor]) -> typing.Any: ...
def _summarise(arg0: collections.abc.Sequence[str | bytes], arg1: collections.abc.Sequence[tuple[str, Tensor]], arg2: collections.abc.Sequence[tuple[str, Tensor]], arg3: collections.abc.Callable[..., typing.Any], arg4: collections.abc.Callable[..., typing.Any]) -> typing.Any: ...
def _swap_thread_invariant_checks(arg0: bool | None) -> bool | None: ...
def _tensor_split(input: Tensor, sections: int, dim: int = 0) -> list[Tensor]:
    """This many pieces, as equal as can be."""
def _tensor_split_indices(input: Tensor, indices: int | collections.abc.Sequence[int], dim: int = 0) -> list[Tensor]:
    """The slices between these positions."""
def _tensordot(a: Tensor, b: Tensor, dims_a: int | collections.abc.Sequence[int], dims_b: int | collections.abc.Sequence[int]) -> Tensor:
    """The sum of products over pairs of dimensions."""
def _to_parts(input: Tensor) -> list[Tensor]:
    """Any tensor as strided tensors."""
def _to_tensor(input: Tensor, fill: float) -> Tensor:
    """A plain tensor with fill at the absent entries."""
def _topk(input: Tensor, k: int, dim: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The first k of sort."""
def _tune(arg0: Tensor, arg1: int, arg2: str, arg3: float, arg4: collections.abc.Mapping[str, int], arg5: bool) -> list[tuple[typing.Any, ...]]: ...
def _unbind(input: Tensor, dim: int = 0) -> list[Tensor]:
    """Each position along dim, without that dimension. Views of a strided tensor."""
def _unique(input: Tensor, dim: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """(values, inverse, counts) of the distinct elements, or slices along dim."""
def _unique_consecutive(input: Tensor, dim: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """(values, inverse, counts) of the runs of equal neighbours."""
def _vector_to_parameters(arg0: Tensor, arg1: collections.abc.Sequence[Tensor]) -> None: ...
def _weight_of_length(arg0: Tensor, arg1: Tensor, arg2: int | None) -> Tensor: ...
def _where(condition: Tensor, input: Tensor | float, other: Tensor | float) -> Tensor:
    """input where the bool condition holds, else other."""
def _without_products(arg0: object, arg1: tuple[typing.Any, ...]) -> typing.Any: ...
def abs(input: Tensor) -> Tensor:
    """|x|."""
def absolute(input: Tensor) -> Tensor:
    """|x|."""
def acos(input: Tensor) -> Tensor:
    """The inverse of cos. Refuses a plain sparse tensor, which it would fill."""
def acosh(input: Tensor) -> Tensor:
    """The inverse of cosh, from 1 on. Refuses a plain sparse tensor, which it would fill."""
def adaptive_avg_pool1d(input: Tensor, output_size: int | collections.abc.Sequence[int]) -> Tensor:
    """The means of output_size windows that cover the input."""
def adaptive_avg_pool2d(input: Tensor, output_size: int | collections.abc.Sequence[int]) -> Tensor:
    """The means of output_size windows that cover the input."""
def adaptive_max_pool1d(input: Tensor, output_size: int | collections.abc.Sequence[int]) -> Tensor:
    """The maxima of output_size windows that cover the input."""
def adaptive_max_pool2d(input: Tensor, output_size: int | collections.abc.Sequence[int]) -> Tensor:
    """The maxima of output_size windows that cover the input."""
def add(input: Tensor | float, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    """input + alpha * other. Two sparse tensors give the union of their patterns."""
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1.0, alpha: float = 1.0, out: Tensor | None = None) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2). It is sparse if all three are.

    Note:
        - `out` is a strided tensor of the result's shape and dtype, with any strides. No
          gradient is recorded through it. The block kernels write straight into it, unless it
          overlaps an operand.
        - The block kernels add `beta * input` before they write the result, so a half type is
          rounded once. With AVX512-BF16 they may treat subnormal bfloat16 numbers as zero.
        - With int8 factors of which one is 2:4, `input` and the result are int32.
    """
def all(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Whether every element is nonzero."""
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> bool:
    """Whether |input - other| <= atol + rtol * |other| everywhere."""
def amax(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The largest element. Ties share the gradient."""
def amin(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The smallest element. Ties share the gradient."""
def any(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Whether some element is nonzero."""
def arange(start: float, end: float | None = None, step: float = 1, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """start, start + step, ... short of end. One argument is the end."""
def arccos(input: Tensor) -> Tensor:
    """The inverse of cos. Refuses a plain sparse tensor, which it would fill."""
def arccosh(input: Tensor) -> Tensor:
    """The inverse of cosh, from 1 on. Refuses a plain sparse tensor, which it would fill."""
def arcsin(input: Tensor) -> Tensor:
    """The inverse of sin."""
def arcsinh(input: Tensor) -> Tensor:
    """The inverse of sinh."""
def arctan(input: Tensor) -> Tensor:
    """The inverse of tan."""
def arctan2(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The angle of the point (other, input), from -pi to pi."""
def arctanh(input: Tensor) -> Tensor:
    """The inverse of tanh."""
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first position of the largest element, stored or not."""
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first position of the smallest element, stored or not."""
def as_masked_tensor(data: Tensor, mask: Tensor) -> Tensor:
    """Attaches a mask to a tensor, and keeps it on the graph.

    Args:
        data: The values, in any layout. It gets a plain gradient, with zeros at the absent
            entries.
        mask: A bool tensor in any layout, which broadcasts to `data`. True means present. It
            is copied.

    Returns:
        A masked tensor, in the layout of `data` if that is sparse, and otherwise in that of
        `mask`. It is a view of `data` if the layout and the pattern stay the same.

    Raises:
        DTypeError: The mask is not bool.
        ShapeError: The mask does not broadcast to the data.

    Note:
        Where the mask is true and sparse data stores nothing, a zero is present.

    Example:
        >>> data = sg.tensor([1.0, 2.0, 3.0], requires_grad=True)
        >>> x = sg.masked.as_masked_tensor(data, sg.tensor([True, False, True]))
        >>> x.sum().backward()
        >>> x.tolist(), data.grad.tolist()
        ([1.0, None, 3.0], [1.0, 0.0, 1.0])
    """
def asin(input: Tensor) -> Tensor:
    """The inverse of sin."""
def asinh(input: Tensor) -> Tensor:
    """The inverse of sinh."""
def atan(input: Tensor) -> Tensor:
    """The inverse of tan."""
def atan2(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The angle of the point (other, input), from -pi to pi."""
def atanh(input: Tensor) -> Tensor:
    """The inverse of tanh."""
def avg_pool1d(input: Tensor, kernel_size: int | collections.abc.Sequence[int], stride: int | collections.abc.Sequence[int] | None = None, padding: int | collections.abc.Sequence[int] = 0, ceil_mode: bool = False, count_include_pad: bool = True) -> Tensor:
    """The mean of each window."""
def avg_pool2d(input: Tensor, kernel_size: int | collections.abc.Sequence[int], stride: int | collections.abc.Sequence[int] | None = None, padding: int | collections.abc.Sequence[int] = 0, ceil_mode: bool = False, count_include_pad: bool = True) -> Tensor:
    """The mean of each window."""
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1.0, alpha: float = 1.0) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2)."""
def batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, weight: Tensor | None = None, bias: Tensor | None = None, training: bool = False, momentum: float = 0.1, eps: float = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, for each channel."""
def bernoulli(input: Tensor, p: float | None = None, *, generator: _random.Generator | None = None) -> Tensor:
    """1 with the probability that each entry holds, or with p, and else 0. It keeps a pattern and a mask."""
def binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = 'mean') -> Tensor:
    """-weight (t ln(p) + (1 - t) ln(1 - p)), where each logarithm is at least -100. Targets must lie from 0 to 1."""
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = 'mean', pos_weight: Tensor | None = None) -> Tensor:
    """binary_cross_entropy of sigmoid(input), without its overflow. pos_weight scales the part of the label 1. Targets must lie from 0 to 1, or be off by at most 0.01 from rounding."""
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each number from 0 on occurs, or the sum of its weights."""
def bitwise_and(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input & other, of integers or bools."""
def bitwise_left_shift(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input << other, of integers."""
def bitwise_not(input: Tensor) -> Tensor:
    """~input, of integers or bools. Refuses a plain sparse tensor, which it would fill."""
def bitwise_or(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input | other, of integers or bools."""
def bitwise_right_shift(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input >> other, of integers. The sign stays."""
def bitwise_xor(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input ^ other, of integers or bools."""
def block_mask(blocks: Tensor, blocksize: int | collections.abc.Sequence[int]) -> Tensor:
    """Builds a mask of whole blocks from a coarse grid.

    Args:
        blocks: A bool matrix in any layout, with one entry for each block.
        blocksize: The height and the width of a block.

    Returns:
        A bool BSR matrix that stores a block for each true entry of `blocks`.

    Note:
        For a finer mask inside the blocks, such as a causal one, mask the result itself:
        `masked.as_masked_tensor(mask, mask.tril())`.

    Example:
        >>> grid = sg.eye(2, dtype=sg.bool)
        >>> sg.nn.attention.block_mask(grid, (1, 2)).to_dense().int().tolist()
        [[1, 1, 0, 0], [0, 0, 1, 1]]
    """
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """matmul of two equally long batches of matrices."""
def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps variance through a nonlinearity."""
def can_cast(from_: _types.dtype, to: _types.dtype) -> bool:
    """Whether `to` is of the same kind (bool, integer, floating) or a higher one."""
def cat(tensors: collections.abc.Sequence[Tensor], dim: int = 0) -> Tensor:
    """The tensors joined along dim."""
def causal_mask(queries: int, keys: int | None = None, *, device: _types.device | str | None = None) -> Tensor:
    """Builds the mask in which query i sees the keys up to i.

    To use it alone, pass `is_causal=True` to attention instead, which stores no mask.

    Args:
        queries: The number of queries.
        keys: The number of keys. The default is the number of queries.
        device: Where the mask is stored.

    Returns:
        A bool CSR matrix of [queries, keys].

    Example:
        >>> sg.nn.attention.causal_mask(3).to_dense().int().tolist()
        [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    """
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = 'use_mm_for_euclid_dist_if_necessary') -> Tensor:
    """The p-norm distance between each row of x1 and each of x2."""
def ceil(input: Tensor) -> Tensor:
    """The smallest integer at or above x."""
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (e^(x / alpha) - 1)."""
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular L with L @ L.mT == A, or with upper its transpose. It reads that triangle of each strided, symmetric and positive definite matrix."""
def clamp(input: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    """min(max(x, min), max), with gradient 1 between the bounds inclusive."""
def clamp_max(input: Tensor, max: Tensor | float) -> Tensor:
    """clamp(input, max=max)."""
def clamp_min(input: Tensor, min: Tensor | float) -> Tensor:
    """clamp(input, min=min)."""
def clip(input: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    """min(max(x, min), max), with gradient 1 between the bounds inclusive."""
def clone(input: Tensor, *, memory_format: _types.memory_format | None = None) -> Tensor:
    """A differentiable copy of the values, on the same pattern."""
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Sets every stored entry to val."""
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | collections.abc.Sequence[int] = 1, padding: str | int | collections.abc.Sequence[int] = 0, dilation: int | collections.abc.Sequence[int] = 1, groups: int = 1) -> Tensor:
    """Cross-correlation with a weight of [out, in / groups, taps...] in any layout, plus bias."""
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | collections.abc.Sequence[int] = 1, padding: str | int | collections.abc.Sequence[int] = 0, dilation: int | collections.abc.Sequence[int] = 1, groups: int = 1) -> Tensor:
    """Cross-correlation with a weight of [out, in / groups, taps...] in any layout, plus bias."""
def corrcoef(input: Tensor) -> Tensor:
    """The correlations of the rows, whose columns are observations."""
def cos(input: Tensor) -> Tensor:
    """cos(x). Refuses a plain sparse tensor, which it would fill."""
def cosh(input: Tensor) -> Tensor:
    """(e^x + e^-x) / 2. Refuses a plain sparse tensor, which it would fill."""
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-08) -> Tensor:
    """x1 . x2 / (max(|x1|, eps) max(|x2|, eps)) along dim."""
def count(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Counts the present entries.

    Args:
        input: Any tensor. In one without a mask every entry is present, even an unstored one.
            For the number of stored entries, use `nnz`.
        dim: The dimension or dimensions to count along. The default is all of them.
        keepdim: Keeps those dimensions, with size 1.

    Returns:
        A plain int64 tensor.

    Example:
        >>> data = sg.tensor([[1, 0], [3, 4]])
        >>> sg.masked.masked_tensor(data, data != 0).count(1).tolist()
        [1, 2]
    """
def cov(input: Tensor, *, correction: float = 1, fweights: Tensor | None = None, aweights: Tensor | None = None) -> Tensor:
    """The covariances of the rows, whose columns are observations."""
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products of the vectors of three along dim."""
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = 'mean', label_smoothing: float = 0.0) -> Tensor:
    """-log_softmax(input)[target], where target holds class numbers or probabilities.

    Note:
        - Probabilities must lie from 0 to 1, or be off by at most 0.01 from rounding.
        - A term whose target is 0 is 0, even where the input is -infinity.
        - In every loss, a sparse target is zero where it stores nothing. It is not made dense
          for a plain input.
        - A row in which every score is -infinity has a `logsumexp` of -infinity, with a
          gradient of zero. Its softmax is NaN in every layout, which reaches the gradient only
          if the loss uses the row.
    """
def cumprod(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """Running products along dim. Absent entries stay absent."""
def cumsum(input: Tensor, dim: int, dtype: _types.dtype | None = None) -> Tensor:
    """Running sums along dim. Absent entries stay absent. Refuses a plain sparse tensor, which it would fill."""
def deg2rad(input: Tensor) -> Tensor:
    """x * pi / 180."""
def det(A: Tensor) -> Tensor:
    """The determinant of each strided matrix."""
def detach(input: Tensor) -> Tensor:
    """The same memory and pattern, outside the graph."""
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """diag_embed of a vector, or a copy of the diagonal of a matrix."""
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices with the last dimension along a diagonal."""
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The elements at (i, i + offset), as the last dimension. A view, or COO for a sparse tensor."""
def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
    """input[i + 1] - input[i] along dim, n times over."""
def digamma(input: Tensor) -> Tensor:
    """The derivative of lgamma. Refuses a plain sparse tensor, which it would fill."""
def div(input: Tensor | float, other: Tensor | float, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or 'floor' it is rounded so, and integers stay integers."""
def divide(input: Tensor | float, other: Tensor | float, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or 'floor' it is rounded so, and integers stay integers."""
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """matmul of two vectors."""
def eigsh(A: Tensor, k: int, M: Tensor | None = None, *, which: str = 'SA') -> tuple[Tensor, Tensor]:
    """Finds the k smallest or largest eigenpairs of A v = lambda M v, on the CPU.

    Args:
        A: One symmetric matrix, in any layout. It may be singular or indefinite.
        k: How many pairs to find, from 0 to the number of rows.
        M: A symmetric positive definite matrix, in any layout. The default is the identity.
        which: "SA" for the smallest eigenvalues, or "LA" for the largest.

    Returns:
        (values, vectors). The values ascend. The vectors are the columns of an [n, k] matrix V
        with V^T M V = I. Both are differentiable in A and M, with symmetric gradients. Those of
        the values cost next to nothing, and those of the vectors about one forward pass.

    Raises:
        LinAlgError: A pair cannot be resolved, or an entry differs from its mirror image by
            0.1 % of their rows' size. Below that, the symmetric part is used.
        DeviceError: A matrix is on a GPU.

    Note:
        It finds a shift beyond that end of the spectrum, factorises the shifted matrix by
        Cholesky, and runs Spectra's Lanczos method on the inverse. So it needs the memory of
        those factors. If they would be costly, as for a random graph, and there is no M, it
        first tries Lanczos's method on A itself.

        Each pair's residual is checked against its own terms, |A| |v|, so a penalty or a tiny
        mass does not cost the other pairs their digits. If such an outlier is among the k, the
        shift moves past it, which takes further, slower factorisations.

        A repeated eigenvalue is found as often as it occurs, and its vectors are any
        orthonormal basis. Its derivatives depend on what the loss reads:

        - For a symmetric function of the values, and for the subspace, as in `V @ V.T`, the
          gradient is exact.
        - If the loss pairs each value with its vector, as `V * f(values) @ V.T` does, backward
          raises `LinAlgError`, since the eigenpairs' gradients do not determine the answer. Add
          a small diagonal of distinct numbers.
        - It also raises if the loss depends on the basis, or uses the vectors when k leaves out
          a copy.
        - A loss on the values alone, which treats the copies differently or misses one, gets
          the gradient in the returned basis. That is a subgradient, as at a tie of `amax`.
        - A second derivative is exact for the sum of the values. Others raise `LinAlgError`, or
          give NaN through those vectors.
        - In forward mode, the values get the tangents of the returned basis, whose sum is
          exact. Those vectors get NaN.

    Example:
        >>> A = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (5, 5))
        >>> values, vectors = sg.linalg.eigsh(A, 2)
        >>> [round(x, 3) for x in values.tolist()], vectors.shape
        ([0.268, 1.0], (5, 2))
    """
def eigvalsh(A: Tensor, UPLO: str = 'L') -> Tensor:
    """The ascending eigenvalues of each strided symmetric matrix, from its triangle 'L' or 'U'."""
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (e^x - 1)."""
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, *, sparse: bool = False) -> Tensor:
    """weight[input]. With sparse, a leaf's gradient is COO with just the rows that were looked up. Row padding_idx gets none."""
def embedding_bag(input: Tensor, weight: Tensor, offsets: Tensor | None = None, *, mode: str = 'mean', sparse: bool = False, per_sample_weights: Tensor | None = None, include_last_offset: bool = False, padding_idx: int | None = None) -> Tensor:
    """The 'sum', 'mean' or 'max' of the rows of weight in each bag: a row of a matrix of indices, or the part of a vector that starts at an offset. Absent indices are left out."""
def empty(*args: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int] | None = None, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, layout: _types.layout = _types.layout.strided, blocksize: int | collections.abc.Sequence[int] | None = None, dense_dim: int = 0, index_dtype: _types.dtype | None = None, nnz: int | None = None, masked: bool = False) -> Tensor:
    """An uninitialised tensor of any type. On the meta device, `nnz` is its count of stored scalars, or None for unknown. Elsewhere it stores as few as its layout allows. It also takes `memory_format`."""
def empty_cache() -> None:
    """Hands the CPU memory that is cached for reuse back to the operating system.

    Example:
        >>> sg.empty_cache()
        >>> sg.memory_stats()["cached"]
        0
    """
def empty_like(input: Tensor, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, memory_format: _types.memory_format | None = None) -> Tensor:
    """Uninitialised values on the pattern of input."""
def eq(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input == other."""
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether shapes and values are equal, in any layouts."""
def erf(input: Tensor) -> Tensor:
    """2 / sqrt(pi) times the integral of e^(-t^2) from 0 to x."""
def erfc(input: Tensor) -> Tensor:
    """1 - erf(x), without cancellation. Refuses a plain sparse tensor, which it would fill."""
def erfinv(input: Tensor) -> Tensor:
    """The inverse of erf."""
def exp(input: Tensor) -> Tensor:
    """e^x. Refuses a plain sparse tensor, which it would fill."""
def exp2(input: Tensor) -> Tensor:
    """2^x. Refuses a plain sparse tensor, which it would fill."""
def expm1(input: Tensor) -> Tensor:
    """e^x - 1."""
def eye(n: typing.SupportsIndex, m: typing.SupportsIndex | None = None, *, layout: _types.layout = _types.layout.strided, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """Ones on the diagonal of an n x m matrix."""
def fix(input: Tensor) -> Tensor:
    """The nearest integer towards zero."""
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merges the dimensions from start_dim to end_dim."""
def floor(input: Tensor) -> Tensor:
    """The largest integer at or below x."""
def floor_divide(input: Tensor | float, other: Tensor | float) -> Tensor:
    """floor(input / other)."""
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The larger one, where any number beats NaN."""
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The smaller one, where any number beats NaN."""
def fmod(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input - other * trunc(input / other)."""
def forward_fill(input: Tensor, dim: int) -> Tensor:
    """Fills each absent entry with the last present one before it.

    Args:
        input: A masked tensor. A plain one is just copied.
        dim: The dimension to fill along.

    Returns:
        A masked tensor that is present from each line's first present entry on. A sparse
        result stores all those positions.

    Example:
        >>> data = sg.tensor([0, 5, 0, 0, 7])
        >>> sg.forward_fill(sg.masked.masked_tensor(data, data != 0), 0).tolist()
        [None, 5, 5, 5, 7]
    """
def frac(input: Tensor) -> Tensor:
    """x - trunc(x)."""
def full(size: int | collections.abc.Sequence[int], fill_value: float, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of one value."""
def full_like(input: Tensor, fill_value: float, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, memory_format: _types.memory_format | None = None) -> Tensor:
    """One value on the pattern of input."""
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i, j] = input[index[i, j], j] for dim 0, and likewise."""
def ge(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input >= other."""
def gelu(input: Tensor, approximate: str = 'none') -> Tensor:
    """x * (1 + erf(x / sqrt(2))) / 2, or with approximate='tanh' its usual estimate."""
def get_default_dtype() -> _types.dtype:
    """The dtype of Python's floats, and of new floating tensors. At first float32."""
def get_num_threads() -> int:
    """The count of CPU threads."""
def get_rng_state() -> tuple[int, int]:
    """The generator's whole state: the seed, and the count of tensors drawn since."""
def global_token_mask(length: int, tokens: int | collections.abc.Sequence[int], *, causal: bool = False, device: _types.device | str | None = None) -> Tensor:
    """Builds the mask in which some tokens see all others, and are seen by all others.

    Args:
        length: The number of queries, and of keys.
        tokens: The positions of the global tokens.
        causal: Leaves out the keys after each query.
        device: Where the mask is stored.

    Returns:
        A bool CSR matrix of [length, length].

    Raises:
        IndexError: A token is negative, or not below `length`.

    Example:
        >>> sg.nn.attention.global_token_mask(3, [0]).to_dense().int().tolist()
        [[1, 1, 1], [1, 0, 0], [1, 0, 0]]
    """
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """a * sigmoid(b), for the halves a and b along dim."""
def greater(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input > other."""
def greater_equal(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input >= other."""
def group_norm(input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over each item's groups of channels."""
def gru(input: Tensor, hidden: Tensor | None, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor | None = None, bias_hh: Tensor | None = None, *, batch_first: bool = False, reverse: bool = False) -> tuple[Tensor, Tensor]:
    """Runs one GRU layer over a batch, in one direction.

    It repeats `gru_cell` along each sequence. `nn.GRU` stacks layers and directions.

    Args:
        input: A strided tensor of [length, batch, in]. An absent step leaves the state as it
            was.
        hidden: The first state, [batch, width]. None means zeros.
        weight_ih: The input's weights, [3 * width, in], in any layout.
        weight_hh: The state's weights, [3 * width, width], in any layout.
        bias_ih: The input's bias, [3 * width], or None.
        bias_hh: The state's bias, [3 * width], or None.
        batch_first: The input and the output are [batch, length, ...].
        reverse: Takes the steps from the last to the first.

    Returns:
        (output, hidden). The output holds the state after each step, as [length, batch, width],
        and is absent where the step is. `hidden` is the last state, as a plain tensor.

    Example:
        >>> weights = sg.randn(3 * 4, 5), sg.randn(3 * 4, 4)
        >>> output, hidden = sg.nn.functional.gru(sg.randn(7, 2, 5), None, *weights)
        >>> output.shape, hidden.shape
        ((7, 2, 4), (2, 4))
    """
def gru_cell(input: Tensor, hidden: Tensor | None, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor | None = None, bias_hh: Tensor | None = None) -> Tensor:
    """Takes one step of a GRU, with PyTorch's gates in PyTorch's order.

    Args:
        input: [batch, in] or [in]. Where a row is wholly absent, the state stays as it was.
        hidden: The state, [batch, width] or [width]. None means zeros.
        weight_ih: The input's weights, [3 * width, in], in any layout.
        weight_hh: The state's weights, [3 * width, width], in any layout.
        bias_ih: The input's bias, [3 * width], or None.
        bias_hh: The state's bias, [3 * width], or None.

    Returns:
        The next state.

    Example:
        >>> weights = sg.randn(3 * 4, 5), sg.randn(3 * 4, 4)
        >>> sg.nn.functional.gru_cell(sg.randn(2, 5), None, *weights).shape
        (2, 4)
    """
def gt(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input > other."""
def gumbel_softmax(logits: Tensor, tau: float = 1.0, hard: bool = False, *, dim: int = -1, generator: _random.Generator | None = None) -> Tensor:
    """softmax((logits + Gumbel noise) / tau). With hard it is one-hot, with the same gradient."""
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """clamp(x / 6 + 1 / 2, 0, 1). Refuses a plain sparse tensor, which it would fill."""
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """clamp(x, min_val, max_val), with gradient 0 at the bounds."""
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal parts of [min, max], or of the elements' range."""
def huber_loss(input: Tensor, target: Tensor, reduction: str = 'mean', delta: float = 1.0) -> Tensor:
    """d^2 / 2 for differences d within delta, and delta (|d| - delta / 2) further out."""
def hypot(input: Tensor | float, other: Tensor | float) -> Tensor:
    """sqrt(input^2 + other^2), without overflow. The gradient is 0 at the origin."""
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """A copy with out[index[i]] += alpha * source[i] along dim."""
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with out[index[i]] = source[i] along dim."""
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    """A copy with value in the slices along dim that index lists."""
def index_put(input: Tensor, indices: collections.abc.Sequence[Tensor | None], values: Tensor | float, accumulate: bool = False) -> Tensor:
    """A copy with out[indices] = values, or with accumulate +=."""
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """A copy of the positions along dim that index lists."""
def inv(A: Tensor) -> Tensor:
    """The inverse of each strided matrix."""
def is_autocast_enabled(device_type: _types.device | str = 'cuda') -> bool:
    """Whether this thread is inside an enabled autocast for that kind of device."""
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a floating one."""
def is_grad_enabled() -> bool:
    """Whether this thread records operations."""
def is_tunable(weight: Tensor) -> bool:
    """Tells whether `tune` takes a weight.

    Args:
        weight: Any tensor.

    Returns:
        True for a floating matrix that its device multiplies in blocks, and on a GPU for one
        in any sparse layout but 2:4. It must store something, and have no mask.

    Example:
        >>> w = sg.ones(32, 32)
        >>> sg.is_tunable(w.to_sparse_bsr((16, 16))), sg.is_tunable(w.to_sparse_csr())
        (True, False)
    """
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|. Refuses a plain sparse tensor, which it would fill."""
def isfinite(input: Tensor) -> Tensor:
    """|input| < infinity."""
def isin(elements: Tensor | float, test_elements: Tensor | float, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each element equals some present one of test_elements, or with invert none."""
def isinf(input: Tensor) -> Tensor:
    """|input| == infinity."""
def isnan(input: Tensor) -> Tensor:
    """input != input."""
def isneginf(input: Tensor) -> Tensor:
    """input == -infinity."""
def isposinf(input: Tensor) -> Tensor:
    """input == infinity."""
def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = 'fan_in', nonlinearity: str = 'leaky_relu', generator: _random.Generator | None = None) -> Tensor:
    """Normal, with deviation gain / sqrt(fan)."""
def kaiming_uniform_(tensor: Tensor, a: float = 0, mode: str = 'fan_in', nonlinearity: str = 'leaky_relu', generator: _random.Generator | None = None) -> Tensor:
    """Uniform, with deviation gain / sqrt(fan)."""
def kl_div(input: Tensor, target: Tensor, *, reduction: str = 'mean', log_target: bool = False) -> Tensor:
    """target (ln(target) - input), for logarithms of probabilities. 'batchmean' gives the divergence: the sum, divided by the count of items."""
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product. It is sparse if either factor is."""
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = 'mean') -> Tensor:
    """|input - target|, for equal shapes."""
def launched_ranks() -> int:
    """Tells how many processes an MPI launcher has started, without starting MPI.

    Returns:
        The count in OMPI_COMM_WORLD_SIZE or PMI_SIZE, or 1 if neither is set.

    Example:
        >>> sg.distributed.launched_ranks()  # Without mpirun.
        1
    """
def layer_densities(weights: collections.abc.Sequence[Tensor], sparsity: float, distribution: str = 'uniform') -> list[float]:
    """Computes the density that `sparsify` would give each weight, and changes nothing.

    Args:
        weights: The tensors among which the stored entries are shared.
        sparsity: The share of all their entries to drop.
        distribution: "uniform" gives each the same density. "erk" (Erdos-Renyi-kernel) makes
            a density proportional to the sum of the weight's sizes over their product, and at
            most 1. "global" keeps the largest magnitudes of all the weights together.

    Returns:
        Each weight's share of stored entries, as a list of floats.

    Example:
        >>> weights = [sg.ones(10, 10), sg.ones(100, 100)]
        >>> [round(d, 2) for d in sg.sparsity.layer_densities(weights, 0.9, "erk")]
        [0.92, 0.09]
    """
def layer_norm(input: Tensor, normalized_shape: int | collections.abc.Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions."""
def le(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input <= other."""
def lerp(input: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """input + weight * (end - input)."""
def less(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input < other."""
def less_equal(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input <= other."""
def lgamma(input: Tensor) -> Tensor:
    """ln |gamma(x)|. Refuses a plain sparse tensor, which it would fill."""
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, for a weight of [out, in] in any layout."""
def linear_topk(input: Tensor, weight: Tensor, bias: Tensor | None, k: int) -> Tensor:
    """Applies a linear layer, and keeps the `k` largest outputs of each row.

    It equals `sparse.topk(linear(input, weight, bias), k)`, but never holds the whole product.
    The cost of backward follows the kept entries.

    Args:
        input: A strided tensor of [..., in_features].
        weight: A strided, floating matrix of [out_features, in_features].
        bias: A vector of [out_features], or None.
        k: How many outputs each row keeps.

    Returns:
        A differentiable tensor of [..., out_features], in CSR, or in COO for a vector.

    Raises:
        LayoutError: `input` or `weight` is sparse.
        ValueError: `k` is negative, or above `out_features`.

    Note:
        Ties, NaN, zeros and masks are treated as in `sparse.topk`.

    Example:
        >>> weight = sg.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
        >>> sg.sparse.linear_topk(sg.tensor([[1.0, 2.0]]), weight, None, 2).to_dense().tolist()
        [[0.0, 2.0, 3.0]]
    """
def linspace(start: float, end: float, steps: int, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """steps equally spaced numbers from start to end. An integer dtype truncates them."""
def log(input: Tensor) -> Tensor:
    """ln(x). Refuses a plain sparse tensor, which it would fill."""
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10. Refuses a plain sparse tensor, which it would fill."""
def log1p(input: Tensor) -> Tensor:
    """ln(1 + x)."""
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2. Refuses a plain sparse tensor, which it would fill."""
def log_softmax(input: Tensor, dim: int, dtype: _types.dtype | None = None) -> Tensor:
    """x - logsumexp(x) along dim. Refuses a plain sparse tensor, which it would fill."""
def logaddexp(input: Tensor | float, other: Tensor | float) -> Tensor:
    """ln(e^input + e^other), without overflow. Refuses a plain sparse tensor, which it would fill."""
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """ln(cumsum(e^x)), without overflow. Refuses a plain sparse tensor, which it would fill."""
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant, for a matrix in any layout or a batch of them.

    Note:
        A negative determinant gives NaN, with the gradient of log(-det). A pivot of exactly
        zero gives -inf. `linalg.slogdet` describes the method and its costs.
    """
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Where both are nonzero."""
def logical_not(input: Tensor) -> Tensor:
    """input == 0."""
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Where either is nonzero."""
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Where just one is nonzero."""
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """ln(x / (1 - x)). With eps, x is first clamped to [eps, 1 - eps]. Refuses a plain sparse tensor, which it would fill."""
def logsigmoid(input: Tensor) -> Tensor:
    """ln(sigmoid(x)), without overflow. Refuses a plain sparse tensor, which it would fill."""
def logspace(start: float, end: float, steps: int, base: float = 10.0, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """base^linspace(start, end, steps)."""
def logsumexp(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """ln(sum(e^x)), without overflow. Refuses a plain sparse tensor, which it would fill."""
def lstm(input: Tensor, hidden: Tensor | None, cell: Tensor | None, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor | None = None, bias_hh: Tensor | None = None, *, batch_first: bool = False, reverse: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Runs one LSTM layer over a batch, in one direction.

    It repeats `lstm_cell` along each sequence. `nn.LSTM` stacks layers and directions.

    Args:
        input: A strided tensor of [length, batch, in]. An absent step leaves the states as they
            were.
        hidden: The first hidden state, [batch, width]. None means zeros.
        cell: The first cell state, in the same shape. None means zeros.
        weight_ih: The input's weights, [4 * width, in], in any layout.
        weight_hh: The state's weights, [4 * width, width], in any layout.
        bias_ih: The input's bias, [4 * width], or None.
        bias_hh: The state's bias, [4 * width], or None.
        batch_first: The input and the output are [batch, length, ...].
        reverse: Takes the steps from the last to the first.

    Returns:
        (output, hidden, cell). The output holds the hidden state after each step, as [length,
        batch, width], and is absent where the step is. The other two are the last states.

    Example:
        >>> weights = sg.randn(4 * 3, 5), sg.randn(4 * 3, 3)
        >>> [y.shape for y in sg.nn.functional.lstm(sg.randn(7, 2, 5), None, None, *weights)]
        [(7, 2, 3), (2, 3), (2, 3)]
    """
def lstm_cell(input: Tensor, hidden: Tensor | None, cell: Tensor | None, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor | None = None, bias_hh: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Takes one step of an LSTM, with PyTorch's gates in PyTorch's order.

    Args:
        input: [batch, in] or [in]. Where a row is wholly absent, the states stay as they were.
        hidden: The hidden state, [batch, width] or [width]. None means zeros.
        cell: The cell state, in the same shape. None means zeros.
        weight_ih: The input's weights, [4 * width, in], in any layout.
        weight_hh: The state's weights, [4 * width, width], in any layout.
        bias_ih: The input's bias, [4 * width], or None.
        bias_hh: The state's bias, [4 * width], or None.

    Returns:
        The next states, as (hidden, cell).

    Example:
        >>> weights = sg.randn(4 * 3, 5), sg.randn(4 * 3, 3)
        >>> hidden, cell = sg.nn.functional.lstm_cell(sg.randn(2, 5), None, None, *weights)
        >>> hidden.shape, cell.shape
        ((2, 3), (2, 3))
    """
def lt(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input < other."""
def manual_seed(seed: int) -> None:
    """Restarts the random numbers, as the C++ function does."""
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """where(mask, value, input), in the dtype of input. Absent entries stay absent."""
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the first elements of source where mask is true."""
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements at which mask is true."""
def masked_tensor(data: Tensor, mask: Tensor, requires_grad: bool = False) -> Tensor:
    """Makes a new masked leaf from a copy of the data.

    Gradients do not reach `data`. For that, use `as_masked_tensor`.

    Args:
        data: The values, in any layout.
        mask: A bool tensor in any layout, which broadcasts to `data`. True means present.
        requires_grad: Whether the leaf collects a gradient, which has the same mask.

    Returns:
        A masked tensor, in the layout of `data` if that is sparse, and otherwise in that of
        `mask`.

    Raises:
        DTypeError: The mask is not bool.
        ShapeError: The mask does not broadcast to the data.

    Example:
        >>> data = sg.tensor([1.0, float("nan"), 3.0])
        >>> x = sg.masked.masked_tensor(data, ~data.isnan())
        >>> x.tolist(), x.mean().item()
        ([1.0, None, 3.0], 2.0)
    """
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, in any layouts. It is sparse if both factors are."""
def max_pool1d(input: Tensor, kernel_size: int | collections.abc.Sequence[int], stride: int | collections.abc.Sequence[int] | None = None, padding: int | collections.abc.Sequence[int] = 0, dilation: int | collections.abc.Sequence[int] = 1, ceil_mode: bool = False) -> Tensor:
    """The largest element of each window. The first such gets the gradient."""
def max_pool2d(input: Tensor, kernel_size: int | collections.abc.Sequence[int], stride: int | collections.abc.Sequence[int] | None = None, padding: int | collections.abc.Sequence[int] = 0, dilation: int | collections.abc.Sequence[int] = 1, ceil_mode: bool = False) -> Tensor:
    """The largest element of each window. The first such gets the gradient."""
def maximum(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The larger one. Ties share the gradient."""
def mean(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, dtype: _types.dtype | None = None) -> Tensor:
    """sum / count."""
def memory_stats() -> dict[str, int]:
    """Reports the CPU memory that tensors, cached index structures and scratch space hold.

    Returns:
        A dict of byte counts. "allocated" is in use now, "peak" is the most since the start or
        the last reset, and "cached" has been freed and is kept for reuse.

    Example:
        >>> x = sg.ones(1000)
        >>> sg.memory_stats()["allocated"] >= x.nbytes
        True
    """
def minimum(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The smaller one. Ties share the gradient."""
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """matmul of two matrices."""
def movedim(input: Tensor, source: int | collections.abc.Sequence[int], destination: int | collections.abc.Sequence[int]) -> Tensor:
    """Moves dimensions to other places. The rest keep their order."""
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = 'mean') -> Tensor:
    """(input - target)^2, for equal shapes."""
def mul(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input * other, stored where every sparse operand is."""
def multi_head_attention(query: Tensor, key: Tensor, value: Tensor, in_proj_weight: Tensor | None, in_proj_bias: Tensor | None, out_proj_weight: Tensor, out_proj_bias: Tensor | None, num_heads: int = 1, dropout_p: float = 0.0, batch_first: bool = False, need_weights: bool = False, average_attn_weights: bool = True, attn_mask: Tensor | None = None, key_padding_mask: Tensor | None = None, is_causal: bool = False, attend: Tensor | None = None, q_proj_weight: Tensor | None = None, k_proj_weight: Tensor | None = None, v_proj_weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Projects the inputs, attends with each head, and projects the joined results.

    This is `nn.MultiheadAttention` as a function. A key must pass every mask that is given.

    Args:
        query: [queries, batch, width]. The batch may be left out of all three inputs. An absent
            query gives an absent row.
        key: [keys, batch, width]. Absent keys are excluded.
        value: [keys, batch, width].
        in_proj_weight: The three input projections, [3 * width, width], in any layout. Pass
            None to give them separately.
        in_proj_bias: Their biases, [3 * width], or None.
        out_proj_weight: The output projection, [width, width], in any layout.
        out_proj_bias: Its bias, or None.
        num_heads: The number of heads, which must divide the width.
        dropout_p: The probability of dropping each attention weight.
        batch_first: The inputs and the output are [batch, length, width].
        need_weights: Also returns the attention weights.
        average_attn_weights: Averages those weights over the heads.
        attn_mask: A strided mask of [queries, keys], [batch * heads, queries, keys] or [batch,
            heads, queries, keys]. As in PyTorch, true excludes a key, and floating values are
            added to the scores.
        key_padding_mask: [batch, keys], with true or minus infinity at the keys to leave out.
        is_causal: Query i sees only the keys up to i.
        attend: A bool mask in any layout, shaped as `attn_mask`, but true where a key is seen.
            Pass the sparse masks of `nn.attention` here.
        q_proj_weight: The query's own projection, [width, width], if `in_proj_weight` is None.
        k_proj_weight: The key's own projection, [width, the key's width].
        v_proj_weight: The value's own projection, [width, the value's width].

    Returns:
        (output, weights). A query that sees nothing gives the output's bias. The weights are
        None unless `need_weights` is set. They are taken before dropout, and are COO under a
        sparse `attend`.

    Example:
        >>> x, mask = sg.randn(6, 4), sg.nn.attention.sliding_window_mask(6, 2)
        >>> output, weights = sg.nn.functional.multi_head_attention(
        ...     x, x, x, sg.randn(12, 4), None, sg.randn(4, 4), None,
        ...     num_heads=2, need_weights=True, attend=mask,
        ... )
        >>> output.shape, weights.nnz
        ((6, 4), 16)
    """
def multinomial(input: Tensor, num_samples: int, replacement: bool = False, *, generator: _random.Generator | None = None) -> Tensor:
    """Positions in a vector, or in each row, drawn in proportion to its entries. The weights may have any layout, and cost what they store. An absent position is never drawn."""
def multiply(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input * other, stored where every sparse operand is."""
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """matmul of a matrix and a vector."""
def nan_to_num(input: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """Numbers in place of NaN and the infinities: by default 0 and the ends of the dtype's range."""
def nanmean(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
    """The mean of what is not NaN."""
def nansum(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
    """The sum of what is not NaN."""
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """length positions from start. A view of a strided tensor."""
def ne(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input != other."""
def neg(input: Tensor) -> Tensor:
    """-x."""
def negative(input: Tensor) -> Tensor:
    """-x."""
def nll_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = 'mean') -> Tensor:
    """-input[target], for logarithms of probabilities."""
def norm(input: Tensor, p: float | str = 2, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
    """sum(|x|^p)^(1/p), for p from 0 to infinity."""
def normal(mean: Tensor | float, std: Tensor | float = 1.0, size: int | collections.abc.Sequence[int] | None = None, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None) -> Tensor:
    """Normal numbers, for tensors that broadcast, or for two numbers and a size. For sparse tensors it is mean + std * noise, by the rules of those operations."""
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: _random.Generator | None = None) -> Tensor:
    """Draws the stored entries from N(mean, std^2)."""
def normalize(input: Tensor, p: float = 2.0, dim: int | collections.abc.Sequence[int] = 1, eps: float = 1e-12) -> Tensor:
    """x / max(norm(x, p, dim), eps)."""
def not_equal(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input != other."""
def numel(input: Tensor) -> int | typing.Any:
    """The product of the shape; None where a size is."""
def one_hot(tensor: Tensor, num_classes: typing.SupportsIndex = -1) -> Tensor:
    """int64 rows with a 1 at each class."""
def ones(*args: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int] = (), dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of ones."""
def ones_(tensor: Tensor) -> Tensor:
    """Sets every stored entry to 1."""
def ones_like(input: Tensor, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, memory_format: _types.memory_format | None = None) -> Tensor:
    """Ones on the pattern of input."""
def orthogonal_(tensor: Tensor, gain: float = 1.0, generator: _random.Generator | None = None) -> Tensor:
    """Random orthonormal rows, or columns if those are fewer, times gain."""
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """out[i, j] = input[i] * vec2[j]. It is sparse if either vector is."""
def pad(input: Tensor, pad: int | collections.abc.Sequence[int], mode: str = 'constant', value: float | None = None) -> Tensor:
    """Adds pad[0] before and pad[1] after the last dimension, and so on towards the first."""
def pad_sequence(sequences: collections.abc.Sequence[Tensor], batch_first: bool = True, *, padding_side: str = 'right') -> Tensor:
    """Stacks sequences of different lengths into one masked batch, whose padding is absent.

    Args:
        sequences: Strided tensors of [length, ...] that differ only in their lengths.
        batch_first: If false, the result is [longest, batch, ...].
        padding_side: "right" or "left".

    Returns:
        A masked tensor of [batch, longest, ...]. Gradients reach the sequences.

    Raises:
        ShapeError: The sequences differ in more than their lengths.

    Example:
        >>> sg.masked.pad_sequence([sg.tensor([1, 2, 3]), sg.tensor([4])]).tolist()
        [[1, 2, 3], [4, None, None]]
    """
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-06, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last dimension."""
def pattern_svg(x: Tensor) -> str:
    """Draws a tensor's pattern as an SVG image, of at most 160 x 160 cells.

    It shows the stored entries of a sparse tensor, the present ones of a masked tensor, and
    else the nonzeros. A notebook shows this picture for every sparse or masked tensor.

    Args:
        x: The tensor. All its dimensions but the last run down the side.

    Returns:
        The text of the image. A cell that covers several positions is darker for more entries.

    Example:
        >>> sg.io.pattern_svg(sg.eye(4)).startswith("<svg")
        True
    """
def pattern_text(x: Tensor) -> str:
    """Draws the picture of `pattern_svg` for a terminal, in at most 64 x 32 cells.

    Args:
        x: The tensor.

    Returns:
        Framed lines of text.

    Example:
        >>> print(sg.io.pattern_text(sg.eye(4)))
        ┌────┐
        │█   │
        │ █  │
        │  █ │
        │   █│
        └────┘
    """
def permute(input: Tensor, dims: int | collections.abc.Sequence[int]) -> Tensor:
    """Dimension i is dimension dims[i] of the input. A view of a strided tensor."""
def pow(input: Tensor | float, exponent: Tensor | float) -> Tensor:
    """input^exponent."""
def prod(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, dtype: _types.dtype | None = None) -> Tensor:
    """The product over dim, or over everything."""
def promote_types(type1: _types.dtype, type2: _types.dtype) -> _types.dtype:
    """The dtype of a result whose operands have these two."""
def prune(x: Tensor, sparsity: float, *, layout: _types.layout | None = None, blocksize: int | collections.abc.Sequence[int] | None = None, transposable: bool = False) -> Tensor:
    """Keeps the entries of largest magnitude, in a sparse tensor.

    It is differentiable in the kept values. To prune a model in place, use `sparsify`.

    Args:
        x: A strided or sparse tensor.
        sparsity: The share of entries to drop. It keeps round((1 - sparsity) * numel) of them,
            or all that a sparse `x` stores if that is fewer. It must be 0.5 for 2:4.
        layout: The result's layout. By default it is CSR for a matrix, and else COO.
        blocksize: The height and width of a block, for BSR and BSC. These keep the blocks
            with the largest sums of magnitudes.
        transposable: For 2:4, choose a pattern that is 2:4 along its columns too.

    Returns:
        A new sparse tensor of the same shape. Ties go to the earlier entry.

    Example:
        >>> x = sg.tensor([[1.0, -4.0], [3.0, 2.0]])
        >>> sg.sparsity.prune(x, 0.5).to_dense().tolist()
        [[0.0, -4.0], [3.0, 0.0]]
    """
def quantile(input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = 'linear') -> Tensor:
    """The element at the fraction q of the ascending order. A vector q adds a first dimension."""
def rad2deg(input: Tensor) -> Tensor:
    """x * 180 / pi."""
def rand(*args: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int] = (), dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None) -> Tensor:
    """Uniform numbers on [0, 1)."""
def rand_like(input: Tensor, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None, memory_format: _types.memory_format | None = None) -> Tensor:
    """Uniform numbers on the pattern of input."""
def randn(*args: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int] = (), dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None) -> Tensor:
    """Standard normal numbers."""
def randn_like(input: Tensor, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None, memory_format: _types.memory_format | None = None) -> Tensor:
    """Normal numbers on the pattern of input."""
def random(size: int | collections.abc.Sequence[int], density: float, *, layout: _types.layout = _types.layout.sparse_csr, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, blocksize: int | collections.abc.Sequence[int] | None = None, generator: _random.Generator | None = None) -> Tensor:
    """Makes a sparse tensor with standard normal values at uniformly random positions.

    Time and memory follow the count of stored entries, so the shape may be very large.

    Args:
        size: The shape.
        density: The share of positions, or of blocks, to store, from 0 to 1. The count is
            rounded to the nearest whole number. 2:4 takes only 0.5.
        layout: Any sparse layout.
        dtype: A floating dtype, or None for the default one.
        device: The device, or None for the CPU.
        requires_grad: Whether the result is a leaf that collects gradients.
        blocksize: A block's height and width, for BSR and BSC.
        generator: The source of random numbers, or None for the global one.

    Returns:
        A new sparse tensor.

    Raises:
        ValueError: The density is out of range.
        ShapeError: The shape is not a multiple of the block.

    Example:
        >>> sg.sparse.random((100, 200), 0.01).nnz
        200
    """
def random_replacements(weight: Tensor, drop: Tensor) -> Tensor:
    """Chooses a random unstored entry for each dropped one.

    In 2:4, each replacement comes from the dropped entry's own group, so the pattern stays
    valid. In the other layouts this is `random_unstored`.

    Args:
        weight: A sparse tensor.
        drop: The positions in `weight.values()` of the entries that will be dropped.

    Returns:
        The coordinates, as an int64 tensor of [ndim, count] that `rewire` takes as `grow`.

    Example:
        >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
        >>> sg.sparsity.random_replacements(weight, sg.tensor([2])).tolist()
        [[0], [1]]
    """
def random_unstored(weight: Tensor, count: int) -> Tensor:
    """Chooses unstored entries uniformly at random.

    It ignores the groups of 2:4. Use `random_replacements` for that layout.

    Args:
        weight: A sparse tensor.
        count: How many entries to choose, or in BSR and BSC how many blocks.

    Returns:
        Their coordinates, as an int64 tensor of [ndim, count] that `rewire` takes as `grow`.

    Raises:
        ValueError: Fewer than `count` are unstored.

    Example:
        >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
        >>> sg.sparsity.random_unstored(weight, 1).tolist()  # Row 0, column 1.
        [[0], [1]]
    """
def randperm(n: int, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, generator: _random.Generator | None = None) -> Tensor:
    """The numbers below n in random order."""
def read_idx(path: os.PathLike[str] | str | bytes) -> Tensor:
    """Reads an IDX file, the format of MNIST.

    Args:
        path: The file, which may be gzipped.

    Returns:
        A tensor with the file's shape and dtype. 16-bit integers become int32.

    Raises:
        IoError: The file is missing or damaged.

    Example:
        >>> with open("labels.idx", "wb") as file:
        ...     _ = file.write(bytes([0, 0, 8, 1, 0, 0, 0, 3, 7, 2, 1]))
        >>> sg.io.read_idx("labels.idx").tolist()
        [7, 2, 1]
    """
def read_integers(path: os.PathLike[str] | str | bytes) -> Tensor:
    """Reads a text file with one whole number a line, such as labels or node numbers.

    It skips a header such as `label`, and the row numbers that pandas and R write.

    Args:
        path: The file, which may be gzipped.

    Returns:
        An int64 vector.

    Raises:
        IoError: The file is wrong, as with further columns, or row numbers out of order.

    Example:
        >>> with open("labels.txt", "w") as file:
        ...     for line in "label", 7, 2:
        ...         print(line, file=file)
        >>> sg.io.read_integers("labels.txt").tolist()
        [7, 2]
    """
def read_matrix(path: os.PathLike[str] | str | bytes, *, layout: _types.layout | None = None, dtype: _types.dtype | None = None, blocksize: int | collections.abc.Sequence[int] | None = None, format: str | None = None, name: str | None = None) -> Tensor:
    """Reads a matrix from a Matrix Market, SciPy, NumPy, DLMC, LIBSVM or edge list file.

    Stored zeros stay stored, and duplicate entries are summed. LIBSVM labels are left out.
    `read_libsvm` and `read_edges` have more options for their formats.

    Args:
        path: The file. All formats but `.npz` may be gzipped.
        layout: The layout of the result. By default it is the file's own.
        dtype: The dtype of the result. By default it is a binary file's own. Text gives int64
            if it declares integers, and else float64.
        blocksize: The (rows, columns) of a block, for BSR and BSC.
        format: "mtx", "npz", "npy", "smtx", "libsvm" or "edges". By default the file's name
            decides, and an unknown name means Matrix Market.
        name: Picks one of several things in an `.npz`. It is an array's name, or the prefix of
            a matrix's members: "adj" for `adj_data`, `adj_indices`, `adj_indptr` and
            `adj_shape`, or for `adj.data` and so on. Such a matrix is CSR unless it has a
            `format` member. The name of SciPy's own matrix is empty.

    Returns:
        The matrix.

    Raises:
        IoError: The file is missing, wrong or ambiguous, or passes a limit of `set_limits`.

    Note:
        The formats:

        - Matrix Market's coordinate files give COO, and its array files a strided tensor. They
          may be real (or `float`, `double`), integer or pattern, and general, symmetric or
          skew-symmetric, with comments anywhere. Complex values are refused. So are a wrong
          count of entries, and a symmetric file that lists both triangles.
        - `.smtx` has three lines, whose counts must agree: `rows, columns, entries`, the
          offsets of CSR, and its columns from 0. The values are 1.
        - `.npy` is read in versions 1 to 3, in both orders and both byte orders. 16-bit
          integers become int32, and uint32 and uint64 become int64. Complex numbers, records
          and pickled objects are refused.
        - In `.npz`, `csr`, `csc`, `bsr`, and `coo` of any rank keep their layout. A `csr`
          vector becomes COO, and so does `dia`, with the zeros that its diagonals hold. A plain
          array from `numpy.savez` is strided. Members may be over 4 GiB.

        Every reader of text follows these rules:

        - It accepts CRLF or CR, a byte-order mark, blank lines, tabs, any letter case, no final
          newline, a leading `+`, Fortran's `D` exponents, and whole numbers written as `3.0`.
        - It refuses UTF-16, decimal commas, a value beyond float64's range, a spreadsheet's
          `#N/A`, and a position or class that may have been rounded, such as `1.23457E+06`.

        Every reader follows these:

        - Duplicates are summed in int64 or float64, and a sum that does not fit is refused.
        - A `dtype` may round. But a number that would become infinite in it, or that an integer
          dtype lacks, is refused. bool is True where the value is not zero.
        - Archives other than gzip, such as SuiteSparse's `.tar.gz`, must be unpacked first.
          Gzipped files may be joined end to end, but other data after one is refused.

    Example:
        >>> sg.io.write_matrix("a.mtx", sg.eye(3).to_sparse())
        >>> a = sg.io.read_matrix("a.mtx", layout=sg.sparse_csr)
        >>> a.layout, a.dtype, a.nnz
        (sievegrad.sparse_csr, sievegrad.float64, 3)
    """
def reciprocal(input: Tensor) -> Tensor:
    """1 / x. Refuses a plain sparse tensor, which it would fill."""
def relu(input: Tensor) -> Tensor:
    """max(x, 0), with gradient 0 at 0."""
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """hardtanh(x, 0, 6)."""
def remainder(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input - other * floor(input / other)."""
def reset_peak_memory_stats() -> None:
    """Restarts the "peak" of `memory_stats` from the CPU memory that is in use now.

    Example:
        >>> sg.reset_peak_memory_stats()
        >>> before = sg.memory_stats()["peak"]
        >>> total = sg.ones(1_000_000).sum()  # The ones are freed at once.
        >>> sg.memory_stats()["peak"] - before > 3_000_000
        True
    """
def reshape(input: Tensor, shape: int | collections.abc.Sequence[int]) -> Tensor:
    """The same elements in another shape, in which -1 stands for the rest."""
def result_type(tensor: Tensor | float, other: Tensor | float) -> _types.dtype:
    """The dtype of tensor + other."""
def rewire(weight: Tensor, drop: Tensor | None = None, grow: Tensor | None = None, grown_values: Tensor | None = None) -> None:
    """Changes a sparse leaf's pattern in place, by dropping and growing entries.

    Every handle to the weight sees the new pattern. Its hooks stay, and its gradient is
    cleared. The built-in optimizers carry their state over at their next step. An optimizer of
    your own needs a call to `follow_patterns`.

    Args:
        weight: A sparse leaf, such as a parameter.
        drop: The positions in `weight.values()` of the entries, or blocks, to remove.
        grow: The coordinates of those to add, as an integer tensor of [ndim, count].
        grown_values: Their values, of shape [count], or [count, height, width] for blocks. By
            default they are zero.

    Raises:
        ValueError: An entry to grow stays stored, or is given twice.

    Note:
        A 2:4 weight must be left with two entries in each group. If it is not, the error names
        the group.

    Example:
        >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
        >>> grow = sg.tensor([[0], [1]])  # Row 0, column 1.
        >>> sg.sparsity.rewire(weight, sg.tensor([1]), grow, sg.tensor([7.0]))
        >>> weight.to_dense().tolist()
        [[5.0, 7.0], [0.0, 3.0]]
    """
def rms_norm(input: Tensor, normalized_shape: int | collections.abc.Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """x / sqrt(mean(x^2) + eps) * weight, over the last dimensions. A sparse input keeps its pattern."""
def roll(input: Tensor, shifts: int | collections.abc.Sequence[int], dims: int | collections.abc.Sequence[int] | None = None) -> Tensor:
    """A copy with position i along dims moved to (i + shift) mod size."""
def round(input: Tensor) -> Tensor:
    """The nearest integer; halves go to the even one."""
def rsqrt(input: Tensor) -> Tensor:
    """x^(-1/2). Refuses a plain sparse tensor, which it would fill."""
def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1.0, alpha: float = 1.0) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2) at the entries that the sparse input stores."""
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None, bias: Tensor | None = None, enable_gqa: bool = False) -> Tensor:
    """softmax(scale * query @ key.T + bias) @ value, over the pairs that the mask allows.

    Args:
        query: [batch..., queries, width]. An absent query gives an absent row.
        key: [batch..., keys, width]. Absent keys are excluded.
        value: [batch..., keys, value width]. Absent values are excluded.
        attn_mask: A bool tensor in any layout, masked or not, which broadcasts over batches and
            heads. False, unstored and absent all mean excluded. A strided floating mask is
            added to the scores, as in PyTorch.
        dropout_p: The probability of dropping each weight.
        is_causal: Use it in place of a mask, so that query i sees the keys up to i.
        scale: The default is 1 / sqrt(width).
        bias: A plain tensor in any layout, which is added to the scores and is differentiable.
            Minus infinity excludes a pair. Unstored entries add zero, so it takes a mask to
            make attention sparse.
        enable_gqa: Lets keys and values have fewer heads. Consecutive heads of the queries then
            share one.

    Returns:
        [batch..., queries, value width]. A query that sees nothing gives zeros, and gets a
        gradient of zero. Excluded keys and values are never read.

    Note:
        Attention runs on tiles, in memory that is linear in the length, in these cases:

        - There is no mask, or just that of masked inputs.
        - `is_causal` is set, or a strided mask says the same.
        - A strided bool mask is the same for all queries.
        - The mask is made of blocks. On the CPU they must be at least 8 high, and on a GPU
          their sides must be multiples of 16.

        With any other mask, or with a bias, the allowed pairs are listed. On the CPU that takes
        17 bytes a pair, however many heads share the mask. Dropout adds a byte for each pair of
        each head, and a trained bias adds four. Build such a mask once and reuse it, since a
        strided one is converted on every call. With a bias and no mask, the scores are dense.
        For second derivatives, every weight is kept.

    Example:
        >>> q = k = sg.zeros(2, 1)
        >>> mask = sg.nn.attention.causal_mask(2)
        >>> values = sg.tensor([[2.0], [4.0]])
        >>> sg.nn.functional.scaled_dot_product_attention(q, k, values, mask).tolist()
        [[2.0], [3.0]]
    """
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with out[index[i, j], j] += src[i, j] for dim 0."""
def scatter_reduce(input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True) -> Tensor:
    """scatter with the 'sum', 'prod', 'mean', 'amax' or 'amin' of what arrives at each position."""
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One position, without its dimension. A view of a strided tensor."""
def selected_inverse(A: Tensor, method: str = 'lu') -> Tensor:
    """Computes the entries of the inverse that lie on the matrix's own pattern.

    It costs a few factorisations, and never forms the whole inverse. For a precision matrix,
    the result's diagonal holds the variances. `Solver.selected_inverse` reuses a solver's
    factors.

    Args:
        A: A square matrix in any layout, or a batch of them.
        method: "lu", or "cholesky" for a symmetric positive definite matrix.

    Returns:
        A tensor with the layout and pattern of A. It has derivatives of every order.

    Raises:
        LinAlgError: A is singular or does not suit the method. With "lu", also if a row of A
            times its column of the inverse misses 1 by over 1e-4 of its terms.

    Note:
        The result cannot be refined as a solve is, so its error grows with the condition of A.
        If the pattern is far from symmetric, it can need much more memory than the LU factors.

    Example:
        >>> A = sg.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (3, 3))
        >>> inverse = sg.linalg.selected_inverse(A, "cholesky")
        >>> inverse.nnz, [round(x, 4) for x in inverse.to_dense().diagonal().tolist()]
        (7, [0.75, 1.0, 0.75])
    """
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """1.0507 * elu(x, 1.6733), which keeps mean 0 and variance 1."""
def semi_structured_mm(mat1: Tensor, mat2: Tensor, *, alpha: Tensor | None = None, bias: Tensor | None = None, transpose_result: bool = False) -> Tensor:
    """Multiplies by a 2:4 matrix, and scales and shifts each row in the same pass.

    Args:
        mat1: A 2:4 matrix of [m, k], floating or int8.
        mat2: A strided tensor of [..., k, n] or [k], with the same dtype.
        alpha: A vector of m scales, or None.
        bias: A vector of m shifts, or None.
        transpose_result: Whether to swap the last two dimensions of the result.

    Returns:
        The strided `alpha[:, None] * (mat1 @ mat2) + bias[:, None]`. It is differentiable in
        all four operands.

    Raises:
        LayoutError: `mat1` is not 2:4.
        DTypeError: The dtypes do not go together.

    Note:
        - Floating operands share one dtype. int8 factors are summed in int32. `alpha` and
          `bias` are then both int32 or both float32, and the result has their dtype. Without
          them it is int32.
        - While `alpha` requires grad, it is applied in a second pass.
        - int8 is fastest on x86 with VNNI, when the groups lie along the summed dimension,
          as in `linear`. Otherwise the CPU gets the same sums, more slowly, through float64.

    Example:
        >>> w = sg.sparse.to_sparse_semi_structured(sg.tensor([[1.0, 0.0, 0.0, 2.0]]))
        >>> alpha, bias = sg.tensor([10.0]), sg.tensor([0.5])
        >>> sg.sparse.semi_structured_mm(w, sg.ones(4, 2), alpha=alpha, bias=bias).tolist()
        [[30.5, 30.5]]
    """
def set_default_dtype(d: _types.dtype) -> None:
    """Sets the floating dtype of Python's floats, new tensors and layers, and of what integers give when they are divided. An exported program keeps the one that it was exported under."""
def set_num_threads(count: int) -> None:
    """Sets the count of CPU threads.

    Note:
        The count is from 1 to 1024, and results do not depend on it. It starts as
        `OMP_NUM_THREADS`, or else as the cores that affinity and the cgroup's quota allow.
    """
def set_rng_state(new_state: tuple[int, int]) -> None:
    """Restores what get_rng_state gave."""
def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + e^-x). Refuses a plain sparse tensor, which it would fill."""
def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1; 0 for NaN."""
def simd_target() -> str:
    """Names the instruction set that the CPU kernels use.

    It is the best that the processor has, unless the environment variable `SIEVEGRAD_SIMD`
    names a lower one.

    Returns:
        "avx512", "avx2", "neon" or "portable".

    Example:
        >>> sg.simd_target() in ("avx512", "avx2", "neon", "portable")
        True
    """
def sin(input: Tensor) -> Tensor:
    """sin(x)."""
def sinc(input: Tensor) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0. Refuses a plain sparse tensor, which it would fill."""
def sinh(input: Tensor) -> Tensor:
    """(e^x - e^-x) / 2."""
def sliding_window_mask(length: int, window: int, *, causal: bool = False, device: _types.device | str | None = None) -> Tensor:
    """Builds the mask in which each query sees the keys near it.

    Args:
        length: The number of queries, and of keys.
        window: Query i sees the keys j with |i - j| < window. It must be at least 1.
        causal: Leaves out the keys after each query.
        device: Where the mask is stored.

    Returns:
        A bool CSR matrix of [length, length].

    Example:
        >>> sg.nn.attention.sliding_window_mask(3, 2).to_dense().int().tolist()
        [[1, 1, 0], [1, 1, 1], [0, 1, 1]]
    """
def smallest_entries(weight: Tensor, count: int) -> Tensor:
    """Finds the stored entries of smallest magnitude.

    Args:
        weight: A sparse tensor.
        count: How many entries to find, or in BSR and BSC how many blocks.

    Returns:
        Their positions in `weight.values()`, as an int64 vector that `rewire` takes as `drop`.

    Raises:
        ValueError: The weight stores fewer than `count`.

    Example:
        >>> weight = sg.tensor([[5.0, 0.0], [-1.0, 3.0]]).to_sparse_csr()
        >>> sg.sparsity.smallest_entries(weight, 1).tolist()
        [1]
    """
def smooth_l1_loss(input: Tensor, target: Tensor, *, reduction: str = 'mean', beta: float = 1.0) -> Tensor:
    """d^2 / (2 beta) for differences d within beta, and |d| - beta / 2 further out."""
def softmax(input: Tensor, dim: int, dtype: _types.dtype | None = None) -> Tensor:
    """e^x / sum(e^x) along dim. Refuses a plain sparse tensor, which it would fill."""
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """ln(1 + e^(beta x)) / beta, or x where beta x is above the threshold. Refuses a plain sparse tensor, which it would fill."""
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
def solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """X with A @ X == B, or without left X @ A == B, reading one triangle of A in any layout. It substitutes in float64, on any device."""
def sqrt(input: Tensor) -> Tensor:
    """x^(1/2)."""
def square(input: Tensor) -> Tensor:
    """x^2."""
def squeeze(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None) -> Tensor:
    """Drops those of dim, or of all dimensions, whose size is 1."""
def stack(tensors: collections.abc.Sequence[Tensor], dim: int = 0) -> Tensor:
    """The tensors joined along a new dimension."""
def std(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None) -> Tensor:
    """The root of var."""
def sub(input: Tensor | float, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    """input - alpha * other. Two sparse tensors give the union of their patterns."""
def subtract(input: Tensor | float, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    """input - alpha * other. Two sparse tensors give the union of their patterns."""
def sum(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, dtype: _types.dtype | None = None) -> Tensor:
    """The sum over dim, or over everything."""
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at row-major positions, in the shape of index."""
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """gather, with broadcasting along the other dimensions."""
def tan(input: Tensor) -> Tensor:
    """tan(x)."""
def tanh(input: Tensor) -> Tensor:
    """tanh(x)."""
def to_sparse_semi_structured(x: Tensor, mask: Tensor | None = None) -> Tensor:
    """Converts a matrix to the 2:4 layout.

    It keeps the nonzeros of a strided matrix, the stored entries of a sparse one, or the
    present entries of a masked one. To drop the smallest entries, use `sparsity.prune`.

    Args:
        x: A matrix of any dtype and layout, whose count of columns is a multiple of four.
        mask: A bool matrix of the same shape, or None. If it is given, the result stores the
            entries where it is true, zeros included, and the rest of `x` is dropped.

    Returns:
        A differentiable copy in the layout `sparse_semi_structured`.

    Raises:
        ShapeError: `x` is not such a matrix.
        ValueError: A group of four has more than two entries. The message names the first.

    Note:
        - A group with fewer than two entries gets stored zeros, at the start of a pair that
          is empty. They train like any other entry.
        - A matrix that stores one entry of every aligned pair (1:2) is 2:4 too.
        - `w.t()` has its groups along the columns. If the pattern is transposable, converting
          `w.t()` copies it into groups along its own rows.
        - Operations other than products with strided tensors may keep CSR's indices with the
          pattern, at 4 bytes an entry.

    Example:
        >>> w = sg.sparse.to_sparse_semi_structured(sg.tensor([[1, 0, 0, 2, 0, 0, 3, 0]]))
        >>> w.values().tolist()
        [[1, 2, 0, 3]]
    """
def topk(input: Tensor, k: int) -> Tensor:
    """Keeps the `k` largest elements of each row, as a sparse tensor.

    Args:
        input: A tensor without a mask, in any layout. Rows run along its last dimension.
        k: How many elements each row keeps.

    Returns:
        A differentiable tensor of the same shape, in CSR, or in COO for a vector.

    Raises:
        ValueError: `k` is negative, or above the length of a row.

    Note:
        - Ties go to the earlier position, and NaN counts as the largest. A zero that is chosen
          is stored.
        - A masked tensor is refused, since the zeros of the result would count as absent.
          Select the present rows first.
        - Only the stored entries of a sparse input compete. A row with fewer keeps them all.

    Example:
        >>> sg.sparse.topk(sg.tensor([[1, 5, 3], [4, 2, 6]]), 2).to_dense().tolist()
        [[0, 5, 3], [4, 0, 6]]
    """
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's main diagonal."""
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swaps two dimensions. CSR becomes CSC and BSR becomes BSC. A view, but for COO."""
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral of samples at x, or dx apart, by the trapezoidal rule."""
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The entries on and below a diagonal, in the same layout."""
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """The [2, count] coordinates of the entries that tril keeps."""
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The entries on and above a diagonal, in the same layout."""
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """The [2, count] coordinates of the entries that triu keeps."""
def true_divide(input: Tensor | float, other: Tensor | float, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, on the pattern of a sparse input. With the rounding_mode 'trunc' or 'floor' it is rounded so, and integers stay integers."""
def trunc(input: Tensor) -> Tensor:
    """The nearest integer towards zero."""
def trunc_divide(input: Tensor | float, other: Tensor | float) -> Tensor:
    """Divides, and rounds the quotient towards zero.

    This is PyTorch's `div` with `rounding_mode="trunc"`.

    Args:
        input: The dividend, a tensor or a number.
        other: The divisor, a tensor or a number. The two broadcast.

    Returns:
        trunc(input / other). Integers give integers.

    Raises:
        ValueError: An integer is divided by zero.

    Example:
        >>> sg.trunc_divide(sg.tensor([7, -7]), 2).tolist()
        [3, -3]
    """
def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: _random.Generator | None = None) -> Tensor:
    """Draws the stored entries from the part of N(mean, std^2) between a and b."""
def tuning_table_path() -> pathlib.Path:
    """Names the file in which `tune` stores its results.

    Returns:
        A path in the first of `$SIEVEGRAD_CACHE_DIR`, `$XDG_CACHE_HOME/sievegrad` and
        `$HOME/.cache/sievegrad` whose variable is set. The file need not exist.

    Note:
        - A process reads the table at its first tunable product, and again when it tunes.
        - Entries of other hardware, as in a shared home folder, are kept and not used.
        - A file that is damaged, of another version or of another kind gives one warning on
          standard error, and the built-in rule applies. Tuning replaces the file.
        - An entry with a choice that the kernel lacks gives one warning, and is ignored. For
          a parameter that an entry lacks, the rule chooses.
        - Processes that tune at once take turns under a lock. Each adds to the latest file,
          which is replaced whole.

    Example:
        >>> sg.tuning_table_path().name
        'tuning-v1.json'
    """
def unflatten(input: Tensor, dim: int, sizes: int | collections.abc.Sequence[int]) -> Tensor:
    """Splits dim into sizes, in which -1 stands for the rest."""
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: _random.Generator | None = None) -> Tensor:
    """Draws the stored entries from [a, b)."""
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Inserts a dimension of size 1."""
def var(input: Tensor, dim: int | collections.abc.Sequence[int] | None = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None) -> Tensor:
    """sum((x - mean)^2) / (count - correction); the correction is 1 by default."""
def vector_norm(x: Tensor, ord: float = 2, dim: int | collections.abc.Sequence[int] | None = None, keepdim: bool = False, dtype: _types.dtype | None = None) -> Tensor:
    """sum(|x|^ord)^(1/ord), for ord from 0 to infinity."""
def write_matrix(path: os.PathLike[str] | str | bytes, x: Tensor, *, format: str | None = None, symmetry: str = 'general', pattern: bool = False) -> None:
    """Writes a matrix as `.mtx`, `.mtx.gz`, `.npz`, `.npy` or `.smtx`.

    Values read back to the same bits, and stored zeros stay stored. It refuses what the format
    would lose or fill in: a mask, values in `.smtx`, and a sparse tensor in `.npy`.

    Args:
        path: The file, which is replaced whole or not at all.
        x: The matrix.
        format: "mtx", "npz", "npy" or "smtx". By default the file's name decides.
        symmetry: "general", "symmetric" or "skew-symmetric". With the last two, Matrix Market
            checks that the matrix has that symmetry, and holds one triangle.
        pattern: Writes the positions alone, for Matrix Market and `.smtx`.

    Raises:
        IoError: The file cannot be written.

    Note:
        - Matrix Market gets the fewest digits that give each value exactly in float64, so a
          narrower dtype reads back to the same bits too. A NaN keeps its sign and loses its
          payload. Bools become integers.
        - In `.npz`, a strided tensor is one plain array. SciPy lacks BSC and 2:4, so BSC is
          written as `bsr`, and 2:4 as `csr` or `csc`. SciPy ignores the member
          `sievegrad_layout`, which names the layout.
        - In NumPy's formats, bfloat16, and float16 in a sparse tensor, are written as float32.
        - Every writer, `save` too, fills `.NAME.part` beside the target, syncs it, renames it
          and syncs the folder. So the folder must be writable and have room for both files.
          Writers of one file take turns, and each removes the draft that a killed one left. A
          link keeps pointing at the new file, and permissions stay.

    Example:
        >>> import scipy.sparse
        >>> sg.io.write_matrix("a.npz", sg.eye(3).to_sparse_csr())
        >>> scipy.sparse.load_npz("a.npz").nnz
        3
    """
def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: _random.Generator | None = None) -> Tensor:
    """Normal, with deviation gain * sqrt(2 / (fan_in + fan_out))."""
def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: _random.Generator | None = None) -> Tensor:
    """Uniform, with deviation gain * sqrt(2 / (fan_in + fan_out))."""
def xlogy(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input * ln(other), and 0 where input is 0. It keeps the pattern of a sparse input."""
def zeros(*args: int | collections.abc.Sequence[int], size: int | collections.abc.Sequence[int] | None = None, layout: _types.layout = _types.layout.strided, blocksize: int | collections.abc.Sequence[int] | None = None, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of zeros, which a sparse layout does not store."""
def zeros_(tensor: Tensor) -> Tensor:
    """Sets every stored entry to 0."""
def zeros_like(input: Tensor, *, dtype: _types.dtype | None = None, device: _types.device | str | None = None, requires_grad: bool = False, memory_format: _types.memory_format | None = None) -> Tensor:
    """Zeros on the pattern of input."""
