// Every elementwise kernel is one loop over contiguous elements. Operands that are not contiguous
// reach it tile by tile, through buffers that stay in the first-level cache.

#include <sievegrad/kernels/detail/host_types.h>
#include <sievegrad/kernels/detail/loop_nest.h>

#include "cpu_backend.h"
#include "matrix.h"
#include "parallel.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

constexpr Int staged_elements = 1024;

/// The output, then the inputs.
template <std::size_t Count>
using Operands = std::array<const View*, Count>;

/// Cuts a loop nest into tiles of at most `capacity` elements on its two innermost loops.
template <std::size_t Count>
class Tiles {
 public:
  Tiles(const Operands<Count>& views, Int capacity) : views_(views), nest_(views) {
    if (nest_.sizes.size() == 1) {
      nest_.sizes.insert(0, 1);
      for (Shape& strides : nest_.strides) strides.insert(0, 0);
    }
    inner_ = nest_.sizes.size() - 1;
    const bool transposes = bring_crosswise_loop_inside();
    const Int rows = nest_.sizes[inner_ - 1];
    const Int columns = nest_.sizes[inner_];
    width_ = std::min(columns, transposes ? capacity / std::min<Int>(rows, 32) : capacity);
    // A long row repays a call of its own, and then needs no buffer.
    height_ = !transposes && width_ >= capacity / 8 ? 1 : std::min(rows, capacity / width_);
    across_ = ceil_div(columns, width_);
    down_ = ceil_div(rows, height_);
  }

  Int size() const { return width_ * height_; }
  Int count() const {
    Int tiles = across_ * down_;
    for (Int d = 0; d < inner_ - 1; ++d) tiles *= nest_.sizes[d];
    return tiles;
  }

  std::array<Matrix, Count> operator[](Int index) const {
    const Int column = index % across_ * width_;
    const Int row = index / across_ % down_ * height_;
    std::array<Matrix, Count> tile;
    for (std::size_t v = 0; v < Count; ++v) {
      const Int size = element_size(views_[v]->dtype);
      const Shape& strides = nest_.strides[v];
      Int offset = 0;
      for (Int d = inner_ - 2, rest = d < 0 ? 0 : index / across_ / down_; d >= 0; --d) {
        offset += rest % nest_.sizes[d] * strides[d];
        rest /= nest_.sizes[d];
      }
      tile[v] = Matrix{static_cast<char*>(views_[v]->data) + offset * size,
                       nest_.sizes[inner_ - 1],
                       nest_.sizes[inner_],
                       strides[inner_ - 1] * size,
                       strides[inner_] * size,
                       size}
                    .block(row, column, height_, width_);
    }
    return tile;
  }

 private:
  /// If an operand is contiguous along an outer loop, that loop becomes the tiles' rows.
  bool bring_crosswise_loop_inside() {
    for (const Shape& strides : nest_.strides) {
      const Int loop = std::find(strides.begin(), strides.end(), 1) - strides.begin();
      if (strides[inner_] <= 1 || loop >= inner_) continue;
      std::swap(nest_.sizes[loop], nest_.sizes[inner_ - 1]);
      for (Shape& each : nest_.strides) std::swap(each[loop], each[inner_ - 1]);
      return true;
    }
    return false;
  }

  Operands<Count> views_;
  LoopNest<Count> nest_;
  Int inner_;
  Int height_;
  Int width_;
  Int across_;
  Int down_;
};

bool is_contiguous(const Matrix& tile) {
  return tile.has_contiguous_rows() &&
         (tile.rows == 1 || tile.row_step == tile.columns * tile.size);
}

template <std::size_t Count>
void map_tiles(MapLoop loop, const Tiles<Count>& tiles, Int begin, Int end) {
  alignas(64) char buffers[Count][staged_elements * sizeof(double)];
  std::array<Matrix, Count> staged;
  for (Int index = begin; index < end; ++index) {
    const std::array<Matrix, Count> tile = tiles[index];
    std::array<void*, Count> operands;
    for (std::size_t v = 0; v < Count; ++v) {
      const Matrix& part = tile[v];
      operands[v] = is_contiguous(part) ? part.data : buffers[v];
      // A broadcast operand is often in its buffer already.
      const bool held = staged[v].data == part.data && staged[v].rows == part.rows &&
                        staged[v].columns == part.columns;
      if (v == 0 || operands[v] == part.data || held) continue;
      copy_matrix(part, part.laid_on({buffers[v], part.columns * part.size}));
      staged[v] = part;
    }
    const Matrix& out = tile[0];
    loop(operands.data(), out.rows * out.columns);
    if (operands[0] != out.data)
      copy_matrix(out.laid_on({buffers[0], out.columns * out.size}), out);
  }
}

bool is_one_number(const View& view) {
  for (Int d = 0; d < view.shape.size(); ++d) {
    if (view.shape[d] != 1 && view.strides[d] != 0) return false;
  }
  return true;
}

/// For operands that are each contiguous or one repeated number, which needs no loop nest.
template <std::size_t Count>
void map_flat(MapLoop loop, const Operands<Count>& views, const std::array<bool, Count>& repeated,
              Int begin, Int end) {
  alignas(64) char buffers[Count][staged_elements * sizeof(double)];
  const bool stages = std::find(repeated.begin(), repeated.end(), true) != repeated.end();
  const Int step = stages ? std::min(staged_elements, end - begin) : end - begin;
  for (Int first = begin; first < end; first += step) {
    std::array<void*, Count> operands;
    for (std::size_t v = 0; v < Count; ++v) {
      char* data = static_cast<char*>(views[v]->data);
      const Int size = element_size(views[v]->dtype);
      operands[v] = repeated[v] ? buffers[v] : data + first * size;
      if (!repeated[v] || first > begin) continue;
      const Matrix number{data, 1, step, 0, 0, size};
      copy_matrix(number, number.laid_on({buffers[v]}));
    }
    loop(operands.data(), std::min(step, end - first));
  }
}

/// `cost` is one element's work, in simple elements.
template <std::size_t Count>
void map(MapLoop loop, const Operands<Count>& views, Int cost = 1) {
  std::array<bool, Count> repeated;
  bool flat = true;
  for (std::size_t v = 0; v < Count; ++v) {
    repeated[v] = !views[v]->is_contiguous();
    flat = flat && (!repeated[v] || is_one_number(*views[v]));
  }
  if (flat) {
    return parallel_ranges(views[0]->numel(), cost, [&](Int begin, Int end) {
      map_flat(loop, views, repeated, begin, end);
    });
  }
  const Tiles<Count> tiles(views, staged_elements);
  parallel_ranges(tiles.count(), tiles.size() * cost,
                  [&](Int begin, Int end) { map_tiles(loop, tiles, begin, end); });
}

}  // namespace

void CpuBackend::copy(const View& in, const View& out) {
  const Operands<2> views{&out, &in};
  if (in.dtype != out.dtype || (in.is_contiguous() && out.is_contiguous())) {
    return map(convert_loop(in.dtype, out.dtype), views);
  }
  const Tiles<2> tiles(views, 8 * staged_elements);
  parallel_ranges(tiles.count(), tiles.size(), [&](Int begin, Int end) {
    for (Int index = begin; index < end; ++index) {
      const auto [to, from] = tiles[index];
      copy_matrix(from, to);
    }
  });
}

void CpuBackend::fill(Scalar value, const View& out) {
  with_type(out.dtype, [&]<class T>(T) {
    T element =
        value.dtype() == float64 ? narrow<T>(value.to_double()) : narrow<T>(value.to<Int>());
    if (out.is_contiguous()) {
      return parallel_ranges(out.numel(), 1, [&](Int begin, Int end) {
        std::fill(out.as<T>() + begin, out.as<T>() + end, element);
      });
    }
    View repeated{&element, out.dtype, out.shape, out.strides};
    std::fill(repeated.strides.begin(), repeated.strides.end(), 0);
    copy(repeated, out);
  });
}

void CpuBackend::unary(UnaryOp op, const View& in, const View& out) {
  if (is_half(in.dtype)) {
    return through_float32([&](Widening& wide) { unary(op, wide.input(in), wide.output(out)); });
  }
  map<2>(unary_loop(op, in.dtype), {&out, &in}, op >= UnaryOp::Exp ? 4 : 1);
}

void CpuBackend::binary(BinaryOp op, const View& a, const View& b, const View& out) {
  if (is_half(a.dtype)) {
    return through_float32(
        [&](Widening& wide) { binary(op, wide.input(a), wide.input(b), wide.output(out)); });
  }
  const bool slow = op == BinaryOp::Pow || op == BinaryOp::FloorDivide || op == BinaryOp::Remainder;
  map<3>(binary_loop(op, a.dtype), {&out, &a, &b}, slow ? 16 : 1);
}

void CpuBackend::compare(CompareOp op, const View& a, const View& b, const View& out) {
  if (is_half(a.dtype)) {
    return through_float32([&](Widening& wide) { compare(op, wide.input(a), wide.input(b), out); });
  }
  map<3>(compare_loop(op, a.dtype), {&out, &a, &b});
}

void CpuBackend::where(const View& condition, const View& a, const View& b, const View& out) {
  map<4>(where_loop(a.dtype), {&out, &condition, &a, &b});
}

}  // namespace sievegrad::detail::tuned
