"""Reverse-mode autograd with sparse tensors as first-class leaves, spelled as PyTorch is."""

import math as _math
import typing as _typing

from sievegrad import _calls, _core, _methods, _workers
from sievegrad import autograd as autograd
from sievegrad import cuda as cuda
from sievegrad import distributed as distributed
from sievegrad import export as export
from sievegrad import func as func
from sievegrad import io as io
from sievegrad import linalg as linalg
from sievegrad import masked as masked
from sievegrad import nn as nn
from sievegrad import optim as optim
from sievegrad import sparse as sparse
from sievegrad import sparsity as sparsity
from sievegrad import utils as utils
from sievegrad._autocast import autocast as autocast
from sievegrad._core import *
from sievegrad._creation import as_tensor as as_tensor
from sievegrad._creation import block_diag as block_diag
from sievegrad._creation import tensor as tensor
from sievegrad._dlpack import from_dlpack as from_dlpack
from sievegrad._errors import AutogradError as AutogradError
from sievegrad._errors import DeviceError as DeviceError
from sievegrad._errors import DTypeError as DTypeError
from sievegrad._errors import Error as Error
from sievegrad._errors import IndexError as IndexError
from sievegrad._errors import IoError as IoError
from sievegrad._errors import LayoutError as LayoutError
from sievegrad._errors import OutOfMemoryError as OutOfMemoryError
from sievegrad._errors import ShapeError as ShapeError
from sievegrad._errors import TypeError as TypeError
from sievegrad._errors import ValueError as ValueError
from sievegrad._exchange import from_scipy as from_scipy
from sievegrad._exchange import from_torch as from_torch
from sievegrad._grad_mode import enable_grad as enable_grad
from sievegrad._grad_mode import inference_mode as inference_mode
from sievegrad._grad_mode import no_grad as no_grad
from sievegrad._grad_mode import set_grad_enabled as set_grad_enabled
from sievegrad._methods import is_tensor as is_tensor
from sievegrad._methods import max as max
from sievegrad._methods import median as median
from sievegrad._methods import min as min
from sievegrad._numpy import from_numpy as from_numpy
from sievegrad._parts import from_parts as from_parts
from sievegrad._parts import to_parts as to_parts
from sievegrad._positions import argsort as argsort
from sievegrad._positions import argwhere as argwhere
from sievegrad._positions import bucketize as bucketize
from sievegrad._positions import chunk as chunk
from sievegrad._positions import count_nonzero as count_nonzero
from sievegrad._positions import einsum as einsum
from sievegrad._positions import flip as flip
from sievegrad._positions import nonzero as nonzero
from sievegrad._positions import repeat_interleave as repeat_interleave
from sievegrad._positions import scatter as scatter
from sievegrad._positions import searchsorted as searchsorted
from sievegrad._positions import sort as sort
from sievegrad._positions import split as split
from sievegrad._positions import split_with_sizes as split_with_sizes
from sievegrad._positions import topk as topk
from sievegrad._positions import unbind as unbind
from sievegrad._positions import unique as unique
from sievegrad._positions import unique_consecutive as unique_consecutive
from sievegrad._positions import where as where
from sievegrad._random import Generator as Generator
from sievegrad._random import randint as randint
from sievegrad._random import randint_like as randint_like
from sievegrad._saving import load as load
from sievegrad._saving import save as save
from sievegrad._shapes import atleast_1d as atleast_1d
from sievegrad._shapes import atleast_2d as atleast_2d
from sievegrad._shapes import atleast_3d as atleast_3d
from sievegrad._shapes import broadcast_shapes as broadcast_shapes
from sievegrad._shapes import broadcast_tensors as broadcast_tensors
from sievegrad._shapes import broadcast_to as broadcast_to
from sievegrad._shapes import cross as cross
from sievegrad._shapes import hstack as hstack
from sievegrad._shapes import meshgrid as meshgrid
from sievegrad._shapes import moveaxis as moveaxis
from sievegrad._shapes import swapaxes as swapaxes
from sievegrad._shapes import tensor_split as tensor_split
from sievegrad._shapes import tensordot as tensordot
from sievegrad._shapes import tile as tile
from sievegrad._shapes import vstack as vstack
from sievegrad._sparse_creation import sparse_bsc_tensor as sparse_bsc_tensor
from sievegrad._sparse_creation import sparse_bsr_tensor as sparse_bsr_tensor
from sievegrad._sparse_creation import sparse_compressed_tensor as sparse_compressed_tensor
from sievegrad._sparse_creation import sparse_coo_tensor as sparse_coo_tensor
from sievegrad._sparse_creation import sparse_csc_tensor as sparse_csc_tensor
from sievegrad._sparse_creation import sparse_csr_tensor as sparse_csr_tensor
from sievegrad._statistics import aminmax as aminmax
from sievegrad._statistics import cummax as cummax
from sievegrad._statistics import cummin as cummin
from sievegrad._statistics import kthvalue as kthvalue
from sievegrad._statistics import mode as mode
from sievegrad._statistics import std_mean as std_mean
from sievegrad._statistics import var_mean as var_mean
from sievegrad._summary import LayerSummary as LayerSummary
from sievegrad._summary import Summary as Summary
from sievegrad._summary import summary as summary
from sievegrad._tuning import TunedKernel as TunedKernel
from sievegrad._tuning import tune as tune
from sievegrad._typed import BFloat16Tensor as BFloat16Tensor
from sievegrad._typed import BoolTensor as BoolTensor
from sievegrad._typed import ByteTensor as ByteTensor
from sievegrad._typed import CharTensor as CharTensor
from sievegrad._typed import DoubleTensor as DoubleTensor
from sievegrad._typed import FloatTensor as FloatTensor
from sievegrad._typed import HalfTensor as HalfTensor
from sievegrad._typed import IntTensor as IntTensor
from sievegrad._typed import LongTensor as LongTensor
from sievegrad._types import device as device
from sievegrad._types import dtype as dtype
from sievegrad._types import finfo as finfo
from sievegrad._types import iinfo as iinfo
from sievegrad._types import layout as layout
from sievegrad._types import memory_format as memory_format

__version__ = _core.__version__
inverse = linalg.inv
concat = concatenate = _core.cat

bool = dtype.bool
uint8 = dtype.uint8
int8 = dtype.int8
int32 = int = dtype.int32
int64 = long = dtype.int64
float16 = half = dtype.float16
bfloat16 = dtype.bfloat16
float32 = float = dtype.float32
float64 = double = dtype.float64

strided = layout.strided
sparse_csr = layout.sparse_csr
sparse_csc = layout.sparse_csc
sparse_coo = layout.sparse_coo
sparse_bsr = layout.sparse_bsr
sparse_bsc = layout.sparse_bsc
sparse_semi_structured = layout.sparse_semi_structured

contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d

e, pi, inf, nan = _math.e, _math.pi, _math.inf, _math.nan
newaxis = None

_methods.install()
_workers.seed_worker()

# Type checkers would be misled by an `__all__` that they cannot read.
if not _typing.TYPE_CHECKING:
    __all__ = sorted(name for name in globals() if not name.startswith("_"))

_calls.install()
