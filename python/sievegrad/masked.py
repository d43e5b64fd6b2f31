"""Tensors with absent entries, which never reach a value or a gradient. True means present.

A plain operand is present everywhere, even at its unstored zeros. In a sparse masked tensor,
whatever is unstored is absent, and so is the padding of blocks. `to_dense()` and `to_sparse()`
change the layout, and keep the mask and the graph. `item()` of an absent value raises.

The mask of a result:

- Elementwise operations, and the terms of losses, are present where every operand is. They take the
  layout of a masked sparse operand, if there is one.
- `where` is present where the condition and the side that it picks are.
- Reductions, `matmul` and `linear` are present where at least one term is. `var` and `std` need
  more terms than their correction, and `kthvalue` needs k of them.
- `softmax`, `cumsum` and the other scans, `normalize` and `layer_norm` are present where the input
  is. A wholly absent row gets a gradient of zero.
- `cdist`, `cosine_similarity`, `cov` and `corrcoef` compare each two rows at the columns that both
  have, and are absent where there are too few of those.
- `unique_consecutive` and `bincount` leave absent elements out. The inverse indices are present
  where the input is.
- `diff`, and the terms of `trapezoid`, are present where both neighbours are.
- In views, indexing, `cat` and `stack`, the mask moves with the entries. What `tril`, `triu`,
  `diag_embed` and `block_diag` leave out is absent.
- `+=`, `copy_`, `y[i] = v` and optimizers never change a mask, and leave absent entries alone. It
  is an error to assign to one absent entry, or from a source that is absent where the target is
  present.
- A plain sparse tensor cannot be joined with a masked one, or multiplied by a masked sparse one,
  since its zeros would fill the result.

Layers on padded sequences, where a step is present if any of its features is:

- In `Embedding`, `gather`, `one_hot` and indexing, an absent index gives an absent row.
- Linear layers, activations, dropout, `masked_fill`, `LayerNorm` and `RMSNorm` keep the mask.
  Dropout draws other numbers than it would for the sequence alone.
- `GroupNorm` and batch norm count only the present entries.
- Attention excludes absent keys, and an absent query gives an absent row. `is_causal` goes by
  positions, which matters only if queries and keys have different masks.
- In `GRU` and `LSTM`, an absent step leaves the state as it was, and gives an absent output. The
  last states are plain tensors. For an absent step, `GRUCell` and `LSTMCell` return the state that
  they were given, as a plain tensor.
- A convolution or pooling that keeps the length keeps the mask. Any other is present where the
  sequence alone has a result. Images of different sizes work the same way.
- In a batch of three or more dimensions, `functional.pad` pads or cuts each sequence at its own
  ends.
- Attention, recurrences and convolutions that change the length skip an absent step in the middle
  of a sequence. Pooling leaves it out of its windows, and a convolution that keeps the length takes
  it for zeros.

Costs:

- On a padded batch, a layer's result stores only the present rows. Further layers, elementwise
  operations, sums, means, maxima, reshapes, transposes and slices take them as they are. Other
  operations first fill in the padding. Both forms give the same results.
- That needs a mask that is broadcast along the features or, on the CPU, constant along them. The
  host waits for a GPU once for each mask, and in each convolution and recurrent layer.
- Where single entries are absent, products of strided tensors put zeros in their place. They switch
  to sparse kernels if the other factor, or the incoming gradient of a first-order pass, holds NaN
  or infinity.
"""

from sievegrad._core.masked import *
from sievegrad._core.masked import __all__ as __all__
