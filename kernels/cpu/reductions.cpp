#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_types.h>

#include "cpu_backend.h"
#include "fold.h"
#include "parallel.h"
#include "simd/loops.h"
#include "tile.h"

namespace sievegrad::detail::tuned {
namespace {

/// Terms in one leaf of the tree. Along a row they are spread over several chains of additions.
constexpr Int row_leaf = 4096;
constexpr Int column_leaf = 128;
/// Columns that are folded together, whose totals stay in the first-level cache.
constexpr Int column_block = 512;

struct Fold {
  ReduceOp op;
  DType dtype;
  Int outer;
  Int count;
  Int inner;
};

/// Runs a fold's loop on terms that lie in memory, or that a Stage makes.
class Terms {
 public:
  Terms(const Fold& fold, const char* in, const Stage* stage)
      : loop_(fold_loop(fold.op, fold.dtype, fold.inner == 1)),
        along_rows_(fold.inner == 1),
        size_(element_size(fold.dtype)),
        in_(in),
        stage_(stage) {}

  /// A FoldLoop's arguments, with the position of the first term. Rows have no gaps between them.
  void fold(Int first, Int count, Int stride, Int width, char* out) const {
    if (stage_ == nullptr) return loop_(in_ + first * size_, count, stride, width, out);
    const Int step = along_rows_ ? std::min(row_leaf / count, width) : width;
    const HostBuffer<char> staged(count * step * size_);
    if (along_rows_) {
      for (Int j = 0; j < width; j += step) {
        const Int rows = std::min(step, width - j);
        (*stage_)(first + j * count, rows * count, staged.data());
        loop_(staged.data(), count, count, rows, out + j * size_);
      }
      return;
    }
    const Int at_once = stride == width ? count : 1;
    for (Int k = 0; k < count; k += at_once) {
      (*stage_)(first + k * stride, at_once * width, staged.data() + k * width * size_);
    }
    loop_(staged.data(), count, width, width, out);
  }

 private:
  FoldLoop loop_;
  bool along_rows_;
  Int size_;
  const char* in_;
  const Stage* stage_;
};

/// Folds each leaf of `leaf` terms, from [outer, count, inner] to [outer, leaves, inner].
void fold_leaves(const Fold& fold, Int leaf, const Terms& terms, char* out) {
  const Int size = element_size(fold.dtype);
  const Int leaves = ceil_div(fold.count, leaf);
  if (fold.inner == 1 && leaves == 1) {
    return parallel_ranges(fold.outer, fold.count, [&](Int begin, Int end) {
      terms.fold(begin * fold.count, fold.count, fold.count, end - begin, out + begin * size);
    });
  }
  const Int blocks = ceil_div(fold.inner, column_block);
  const Int cost = std::min(fold.count, leaf) * std::min(fold.inner, column_block);
  parallel_ranges(fold.outer * leaves * blocks, cost, [&](Int begin, Int end) {
    for (Int task = begin; task < end; ++task) {
      const Int column = task % blocks * column_block;
      const Int line = task / blocks;
      const Int first = line % leaves * leaf;
      terms.fold((line / leaves * fold.count + first) * fold.inner + column,
                 std::min(leaf, fold.count - first), fold.inner,
                 std::min(column_block, fold.inner - column),
                 out + (line * fold.inner + column) * size);
    }
  });
}

void fold_tree(Fold fold, const char* in, char* out, const Stage* stage = nullptr) {
  const Int leaf = fold.inner == 1 ? row_leaf : column_leaf;
  const Terms terms(fold, in, stage);
  if (fold.count <= leaf) return fold_leaves(fold, leaf, terms, out);
  const Int leaves = ceil_div(fold.count, leaf);
  const HostBuffer<char> partial(fold.outer * leaves * fold.inner * element_size(fold.dtype));
  fold_leaves(fold, leaf, terms, partial.data());
  fold.count = leaves;
  fold_tree(fold, partial.data(), out);
}

template <ReduceOp Op, class T>
Int extreme_position(const T* terms, Int count, Int stride) {
  Int position = 0;
  Computed<T> best = widen(terms[0]);
  for (Int k = 1; k < count; ++k) {
    const Computed<T> term = widen(terms[k * stride]);
    if (math::beats(Op, term, best)) {
      best = term;
      position = k;
    }
  }
  return position;
}

}  // namespace

void fold_staged(ReduceOp op, const Shape& shape, const Stage& stage, const View& out) {
  fold_tree({op, out.dtype, shape[0], shape[1], shape[2]}, nullptr, out.as<char>(), &stage);
}

void CpuBackend::reduce(ReduceOp op, const View& in, const View& out) {
  if (in.shape[1] == 0) return fill(op == ReduceOp::Prod ? 1 : 0, out);
  const DType dtype = accumulation_dtype(out.dtype);
  const Fold fold{op, dtype, in.shape[0], in.shape[1], in.shape[2]};
  if (in.dtype == dtype && out.dtype == dtype)
    return fold_tree(fold, in.as<char>(), out.as<char>());
  const MapLoop conversion = convert_loop(in.dtype, dtype);
  const Stage converted = [&](Int first, Int count, char* to) {
    convert(conversion, to, in.as<char>() + first * element_size(in.dtype), count);
  };
  const Tile totals(out.data, out.dtype, 0, out.numel());
  fold_tree(fold, nullptr, totals.data(), &converted);
  totals.store();
}

void CpuBackend::arg_reduce(ReduceOp op, const View& in, const View& out) {
  const Int count = in.shape[1];
  const Int inner = in.shape[2];
  parallel_ranges(out.numel(), 4 * count, [&](Int begin, Int end) {
    with_type(in.dtype, [&]<class T>(T) {
      for (Int i = begin; i < end; ++i) {
        const T* terms = in.as<T>() + i / inner * count * inner + i % inner;
        out.as<Int>()[i] = op == ReduceOp::Max
                               ? extreme_position<ReduceOp::Max>(terms, count, inner)
                               : extreme_position<ReduceOp::Min>(terms, count, inner);
      }
    });
  });
}

}  // namespace sievegrad::detail::tuned
