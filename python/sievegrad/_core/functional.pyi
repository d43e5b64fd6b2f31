"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off

from sievegrad._core import adaptive_avg_pool1d
from sievegrad._core import adaptive_avg_pool2d
from sievegrad._core import adaptive_max_pool1d
from sievegrad._core import adaptive_max_pool2d
from sievegrad._core import avg_pool1d
from sievegrad._core import avg_pool2d
from sievegrad._core import batch_norm
from sievegrad._core import binary_cross_entropy
from sievegrad._core import binary_cross_entropy_with_logits
from sievegrad._core import celu
from sievegrad._core import conv1d
from sievegrad._core import conv2d
from sievegrad._core import cosine_similarity
from sievegrad._core import cross_entropy
from sievegrad._core import elu
from sievegrad._core import embedding
from sievegrad._core import embedding_bag
from sievegrad._core import gelu
from sievegrad._core import glu
from sievegrad._core import group_norm
from sievegrad._core import gru
from sievegrad._core import gru_cell
from sievegrad._core import gumbel_softmax
from sievegrad._core import hardsigmoid
from sievegrad._core import hardswish
from sievegrad._core import hardtanh
from sievegrad._core import huber_loss
from sievegrad._core import kl_div
from sievegrad._core import l1_loss
from sievegrad._core import layer_norm
from sievegrad._core import linear
from sievegrad._core import log_softmax
from sievegrad._core import logsigmoid
from sievegrad._core import lstm
from sievegrad._core import lstm_cell
from sievegrad._core import max_pool1d
from sievegrad._core import max_pool2d
from sievegrad._core import mish
from sievegrad._core import mse_loss
from sievegrad._core import multi_head_attention
from sievegrad._core import nll_loss
from sievegrad._core import normalize
from sievegrad._core import one_hot
from sievegrad._core import pad
from sievegrad._core import pairwise_distance
from sievegrad._core import relu6
from sievegrad._core import rms_norm
from sievegrad._core import scaled_dot_product_attention
from sievegrad._core import selu
from sievegrad._core import sigmoid
from sievegrad._core import smooth_l1_loss
from sievegrad._core import softmax
from sievegrad._core import softplus
from sievegrad._core import softsign
from sievegrad._core import tanh

__all__ = ['adaptive_avg_pool1d', 'adaptive_avg_pool2d', 'adaptive_max_pool1d', 'adaptive_max_pool2d', 'avg_pool1d', 'avg_pool2d', 'batch_norm', 'binary_cross_entropy', 'binary_cross_entropy_with_logits', 'celu', 'conv1d', 'conv2d', 'cosine_similarity', 'cross_entropy', 'elu', 'embedding', 'embedding_bag', 'gelu', 'glu', 'group_norm', 'gru', 'gru_cell', 'gumbel_softmax', 'hardsigmoid', 'hardswish', 'hardtanh', 'huber_loss', 'kl_div', 'l1_loss', 'layer_norm', 'linear', 'log_softmax', 'logsigmoid', 'lstm', 'lstm_cell', 'max_pool1d', 'max_pool2d', 'mish', 'mse_loss', 'multi_head_attention', 'nll_loss', 'normalize', 'one_hot', 'pad', 'pairwise_distance', 'relu6', 'rms_norm', 'scaled_dot_product_attention', 'selu', 'sigmoid', 'smooth_l1_loss', 'softmax', 'softplus', 'softsign', 'tanh']
