// Every elementwise kernel is one loop over contiguous elements. Operands that are not contiguous
// reach it tile by tile, and halves reach it as float32, through buffers that stay in the
// first-level cache.

#include <sievegrad/kernels/detail/host_types.h>
#include <sievegrad/kernels/detail/loop_nest.h>

#include <optional>

#include "cpu_backend.h"
#include "matrix.h"
#include "parallel.h"

namespace sievegrad::detail::tuned {
namespace {

constexpr Int staged_elements = 1024;

/// The output, then the inputs.
template <std::size_t Count>
using Operands = std::array<const View*, Count>;

/// A MapLoop, with the conversions that its half operands need.
template <std::size_t Count>
struct ElementLoop {
  MapLoop loop;
  void* parameters = nullptr;  ///< The loop finds them after its operands.
  std::array<MapLoop, Count> conversions{};
  std::array<Int, Count> sizes{};  ///< Of the stored elements, if any operand is converted.

  /// Makes the loop see each half operand as float32.
  void convert_halves(const Operands<Count>& views) {
    if (std::ranges::none_of(views, [](const View* view) { return is_half(view->dtype); })) return;
    for (std::size_t v = 0; v < Count; ++v) {
      const DType dtype = views[v]->dtype;
      sizes[v] = element_size(dtype);
      if (is_half(dtype))
        conversions[v] = v == 0 ? convert_loop(float32, dtype) : convert_loop(dtype, float32);
    }
  }

  void operator()(const std::array<void*, Count>& stored, Int count) const {
    std::array<void*, Count + 1> operands;
    std::ranges::copy(stored, operands.begin());
    operands.back() = parameters;
    if (sizes[0] == 0) return loop(operands.data(), count);
    alignas(64) float buffers[Count][staged_elements];
    for (Int first = 0; first < count; first += staged_elements) {
      const Int length = std::min(staged_elements, count - first);
      const auto place = [&](std::size_t v) {
        return static_cast<char*>(stored[v]) + first * sizes[v];
      };
      for (std::size_t v = 0; v < Count; ++v) {
        operands[v] = conversions[v] != nullptr ? static_cast<void*>(buffers[v]) : place(v);
        if (v > 0 && conversions[v] != nullptr)
          convert(conversions[v], buffers[v], place(v), length);
      }
      loop(operands.data(), length);
      if (conversions[0] != nullptr) convert(conversions[0], place(0), buffers[0], length);
    }
  }
};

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
void map_tiles(const ElementLoop<Count>& loop, const Tiles<Count>& tiles, Int begin, Int end) {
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
    loop(operands, out.rows * out.columns);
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
void map_flat(const ElementLoop<Count>& loop, const Operands<Count>& views,
              const std::array<bool, Count>& repeated, Int begin, Int end) {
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
    loop(operands, std::min(step, end - first));
  }
}

/// `cost` is one element's work, in simple elements.
template <std::size_t Count>
void map(const ElementLoop<Count>& loop, const Operands<Count>& views, Int cost = 1) {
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

/// As `map`, for a loop that computes halves in float32.
template <std::size_t Count>
void map_computed(ElementLoop<Count> loop, const Operands<Count>& views, Int cost = 1) {
  loop.convert_halves(views);
  map(loop, views, cost);
}

/// An input as a view. A number becomes one element of `dtype`, which is repeated over `shape`.
class InputView {
 public:
  InputView(ViewOrNumber input, DType dtype, const Shape& shape) : view_(input.view) {
    if (view_ != nullptr) return;
    with_type(dtype, [&]<class T>(T) { new (element_) T(narrow<T>(input.number)); });
    View& repeated = repeated_.emplace(View{element_, dtype, shape, shape});
    std::fill(repeated.strides.begin(), repeated.strides.end(), 0);
    view_ = &repeated;
  }
  InputView(const InputView&) = delete;
  InputView& operator=(const InputView&) = delete;

  const View* get() const { return view_; }

 private:
  const View* view_;
  std::optional<View> repeated_;
  alignas(double) char element_[sizeof(double)];
};

Int cost_of(UnaryOp op) { return op >= UnaryOp::Exp ? 4 : 1; }

}  // namespace

void CpuBackend::copy(const View& in, const View& out) {
  const Operands<2> views{&out, &in};
  if (in.dtype != out.dtype || (in.is_contiguous() && out.is_contiguous())) {
    return map({convert_loop(in.dtype, out.dtype)}, views);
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
  if (!out.is_contiguous()) return copy(*InputView(value, out.dtype, out.shape).get(), out);
  with_type(out.dtype, [&]<class T>(T) {
    const T element = narrow<T>(value);
    parallel_ranges(out.numel(), 1, [&](Int begin, Int end) {
      std::fill(out.as<T>() + begin, out.as<T>() + end, element);
    });
  });
}

void CpuBackend::unary(UnaryFunction f, const View& in, const View& out) {
  map_computed<2>({unary_loop(f.op, accumulation_dtype(in.dtype)), &f}, {&out, &in}, cost_of(f.op));
}

void CpuBackend::unary_gradient(UnaryFunction f, const View& dy, const View& read,
                                const View& out) {
  map_computed<3>({unary_gradient_loop(f.op, accumulation_dtype(out.dtype)), &f},
                  {&out, &dy, &read}, cost_of(f.op));
}

void CpuBackend::binary(BinaryOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  const DType dtype = accumulation_dtype(out.dtype);
  const InputView left(a, dtype, out.shape);
  const InputView right(b, dtype, out.shape);
  const bool slow = op == BinaryOp::Pow || (op >= BinaryOp::FloorDivide && !works_on_bits(op));
  map_computed<3>({binary_loop(op, dtype)}, {&out, left.get(), right.get()}, slow ? 16 : 1);
}

void CpuBackend::compare(CompareOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  const DType dtype = accumulation_dtype((a.view != nullptr ? a : b).view->dtype);
  const InputView left(a, dtype, out.shape);
  const InputView right(b, dtype, out.shape);
  map_computed<3>({compare_loop(op, dtype)}, {&out, left.get(), right.get()});
}

void CpuBackend::where(const View& condition, ViewOrNumber a, ViewOrNumber b, const View& out) {
  const InputView left(a, out.dtype, out.shape);
  const InputView right(b, out.dtype, out.shape);
  map<4>({where_loop(out.dtype)}, {&out, &condition, left.get(), right.get()});
}

}  // namespace sievegrad::detail::tuned
