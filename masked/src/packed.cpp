#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/packed.h>

namespace sievegrad::detail {
namespace {

struct PadRows {
  Rows rows;

  static std::string_view name() { return "pad_rows"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array vjp(const Array& dy) const { return rows.gathered(dy); }
};

/// A tensor's dimensions from the outermost in memory to the innermost.
Dims memory_order(const Shape& strides) {
  Dims order = dims_below(strides.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](Int a, Int b) { return strides[a] > strides[b]; });
  return order;
}

class Packed final : public PackedValues {
 public:
  /// `base` is undefined for a tensor with memory of its own.
  Packed(Rows own, Part place, Tensor base, bool is_tracked)
      : rows(std::move(own)),
        region(std::move(place)),
        base_(std::move(base)),
        is_tracked_(is_tracked) {}

  static Packed& of(const Tensor& x) {
    return static_cast<Packed&>(*TensorAccess::impl(x)->packed);
  }

  static Tensor tensor(const Rows& rows, const Array& held, const Part& region, Tensor base = {},
                       bool is_tracked = true) {
    Tensor result = wrap(held, {}, rows.mask().broadcast(region.shape));
    TensorAccess::impl(result)->packed =
        std::make_shared<Packed>(rows, region, std::move(base), is_tracked);
    return result;
  }

  /// A view of `x`, whose padded values will be a `region` of the same memory.
  static Tensor view_of(const Tensor& x, const Rows& rows, const Array& held, const Part& region) {
    const Tensor& base = of(x).base_;
    // The view needs its own node in the graph, even if it holds the very same rows. Its base is a
    // copy of the handle of `x`, so that it keeps those rows if `x` is later given other data.
    return tensor(rows, held.impl() == held_values(x).impl() ? prim::view(held) : held, region,
                  base.defined()
                      ? base
                      : TensorAccess::handle(std::make_shared<TensorImpl>(*TensorAccess::impl(x))),
                  is_grad_enabled() && of(x).is_tracked_);
  }

  const Packed& owner() const { return base_.defined() ? of(base_) : *this; }
  bool is_padded() const override { return owner().has_values_; }

  const Array& padded(const Array& held) override {
    if (has_values_) return values_;
    const std::lock_guard lock(mutex_);
    if (has_values_) return values_;
    const auto scattered = [&] {
      return with_every_tangent(held, true,
                                [&](const Array& x) { return rows.scattered(x, region.shape); });
    };
    const Array whole = !base_.defined() || tangents_of(held) ? scattered() : Array();
    Array values = base_.defined() ? part_of_base() : in_own_order(whole);
    if (whole.defined()) values.history().tangents = tangents_of(whole);
    // The rows were recorded when they were made, so the present grad mode has no say.
    if (requires_grad(held)) values.history().edge = record_linear(PadRows{rows}, {held});
    origin_ = values.history().edge.node;
    values_ = std::move(values);
    has_values_ = true;
    return values_;
  }

  /// Whether the padded values have been recorded anew, by a write or as a leaf.
  bool has_left_rows(const Tensor& x) const {
    if (!is_padded()) return false;
    const Edge& edge = edge_of(raw_values(x));
    return edge.node != origin_.lock();
  }

  const Rows rows;
  const Part region;  ///< Where the padded values lie, in their owner's memory.

 private:
  Array in_own_order(const Array& whole) const {
    return compute::contiguous(whole.permuted(memory_order(region.strides)))
        .restrided(region.shape, region.strides);
  }

  Array part_of_base() const {
    const Array& whole = raw_values(base_);
    Array values = whole.restrided(region.shape, region.strides, region.offset);
    // It dates from before any write to the base, which `edge_of` then catches up with.
    values.history() = {.base = whole.impl(), .rewrites = is_tracked_ ? 0 : History::untracked};
    return values;
  }

  Tensor base_;
  bool is_tracked_;  ///< Whether this view follows the recorded writes to its base.
  Mutex mutex_;
  std::atomic<bool> has_values_ = false;
  Array values_;
  std::weak_ptr<Node> origin_;
};

}  // namespace

Tensor Rows::packed(const Array& rows, const Tensor& like) const {
  Part region(padded_shape(rows.shape()));
  if (rows.device().is_meta() || checked_numel(region.shape) == 0) {
    return wrap(prim::contiguous(scattered(rows, region.shape)), {}, mask_.broadcast(region.shape));
  }
  if (like.defined() && mask_of(like).shape() == region.shape) {
    const Shape& strides =
        holds_rows(like) ? Packed::of(like).region.strides : raw_values(like).strides();
    if (!may_repeat_elements({.shape = region.shape, .strides = strides})) {
      const Dims order = memory_order(strides);
      region.strides =
          permuted(contiguous_strides(permuted(region.shape, order)), inverse_permutation(order));
    }
  }
  return Packed::tensor(*this, rows, region);
}

const Rows* rows_made_with(const Tensor& x) {
  return TensorAccess::impl(x)->packed ? &Packed::of(x).rows : nullptr;
}

Tensor reshape_packed(const Tensor& x, const Shape& shape) {
  const Packed& own = Packed::of(x);
  const std::optional mask_strides = reshaped_strides(mask_of(x).view(), shape);
  if (!mask_strides || shape.size() == Shape::max_rank) return {};
  const Rows rows(mask_of(x).restrided(shape, *mask_strides), own.rows.positions());
  const Array held = prim::reshape(held_values(x), rows.rows_shape(shape));
  Part region = own.region;
  const std::optional strides =
      reshaped_strides({.shape = region.shape, .strides = region.strides}, shape);
  if (!strides) return rows.packed(prim::view(held));  // The padded values would be copied.
  region.shape = shape;
  region.strides = *strides;
  return Packed::view_of(x, rows, held, region);
}

Tensor permute_packed(const Tensor& x, const Dims& order) {
  const Packed& own = Packed::of(x);
  Dims shifted{0};
  for (const Int d : order) shifted.push_back(d + 1);
  return Packed::view_of(x, Rows(mask_of(x).permuted(order), own.rows.positions()),
                         prim::permute(held_values(x), shifted), own.region.permuted(order));
}

Tensor slice_packed(const Tensor& x, const std::vector<Window>& windows) {
  const Packed& own = Packed::of(x);
  Part region = own.region;
  Array mask = mask_of(x);
  Array held = held_values(x);
  // The same windows, on the positions of the rows that `x` has.
  Part grid = Part(permuted(own.rows.mask().shape(), own.rows.dims()));
  for (Window window : windows) {
    if (window.length == 0) return {};
    region = region.sliced(window);
    mask = window.of(mask);
    const Dims& dims = own.rows.dims();
    if (own.rows.is_feature(window.dim)) {
      ++window.dim;
      held = prim::slice(held, window);
    } else {
      window.dim = std::ranges::find(dims, window.dim) - dims.begin();
      grid = grid.sliced(window);
    }
  }
  if (grid.shape == grid.whole) return Packed::view_of(x, own.rows, held, region);
  const Rows rows(mask);
  Shape strides = mask.shape();
  for (Int i = 0; i < grid.shape.size(); ++i) strides[own.rows.dims()[i]] = grid.strides[i];
  const Array sources =
      compute::lower_bound(own.rows.positions().sources(), rows.offsets_by(strides) + grid.offset);
  return Packed::view_of(
      x, rows, prim::gather(held, {sources, own.rows.count(), IndexMap::Sources::Distinct}),
      region);
}

bool will_be_contiguous(const Tensor& x) {
  const Part& region = Packed::of(x).region;
  return View{.shape = region.shape, .strides = region.strides}.is_contiguous();
}

bool will_share_memory(const Tensor& a, const Tensor& b) {
  return &Packed::of(a).owner() == &Packed::of(b).owner();
}

GradientSite gradient_site(const Tensor& x) {
  const Rows* rows = rows_made_with(x);
  if (rows == nullptr || Packed::of(x).has_left_rows(x)) return {edge_of(raw_values(x))};
  return {edge_of(TensorAccess::impl(x)->values), *rows};
}

}  // namespace sievegrad::detail
