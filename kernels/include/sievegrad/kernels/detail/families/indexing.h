#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/kernels/detail/op_codes.h>

// These move slices along the middle dimension of [outer, n, inner], in any dtype. `index` is an
// int32 or int64 vector, in which -1 means none.
#define SIEVEGRAD_INDEXING_KERNELS(KERNEL)                                                        \
  /* out[:, i, :] = in[:, index[i], :], or 0. */                                                  \
  KERNEL(void gather(const View& in, const View& index, const View& out))                         \
  /* out[:, index[i], :] = in[:, i, :] for distinct indices. The rest of `out` is kept. */        \
  KERNEL(void scatter(const View& in, const View& index, const View& out))                        \
  /* out[:, s, :] = the Sum, Max or Min of in[:, order[k], :] for k from offsets[s] up to */      \
  /* offsets[s + 1]. `offsets` and `order` are int64. Long sums go through a fixed tree. */       \
  /* Max and Min take floating dtypes and int64: NaN wins, and no terms give `math::weakest`. */  \
  KERNEL(void segment_reduce(ReduceOp op, const View& in, const View& offsets, const View& order, \
                             const View& out))
