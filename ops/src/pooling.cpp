// Windows are products of intervals, so each side is pooled by itself, from the last to the first.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/extents.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/images.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/shaping.h>

#include <cmath>

#include "sliding.h"

namespace sievegrad {

using namespace detail;

namespace {

/// The pixels of one side that a window covers, and how much padding counts besides.
struct Interval {
  Int first, count, step;
  Int padding;
};
using Intervals = std::vector<Interval>;

/// A side's windows. An input without values needs just their count.
struct Windows {
  Int count;
  std::function<Intervals()> list;
};

Intervals sliding_intervals(const Sliding& sliding) {
  const Int step = sliding.dilation;
  Intervals intervals;
  for (Int i = 0; i < sliding.steps; ++i) {
    const Int start = i * sliding.stride - sliding.padding;
    const auto taps_below = [&](Int bound) {
      return std::clamp<Int>((bound - start + step - 1) / step, 0, sliding.kernel);
    };
    const Int count = taps_below(sliding.size) - taps_below(0);
    if (count == 0) fail<ValueError>("a window covers padding alone. Lower the dilation.");
    intervals.push_back({start + taps_below(0) * step, count, step,
                         taps_below(sliding.size + sliding.padding) - count});
  }
  return intervals;
}

/// With its count of steps.
Sliding counted_windows(Sliding sliding, bool ceil_mode) {
  if (sliding.padding > sliding.kernel / 2) {
    fail<ValueError>("the padding is {}, but may be at most half the kernel, {}.", sliding.padding,
                     sliding.kernel);
  }
  sliding = counted(sliding, sliding.padding + (ceil_mode ? sliding.stride - 1 : 0));
  // None starts in the padding at the end.
  sliding.steps =
      std::min(sliding.steps, (sliding.size + sliding.padding - 1) / sliding.stride + 1);
  return sliding;
}

/// The same count for each of these lengths.
Array window_counts(const Sliding& sliding, bool ceil_mode, const Array& lengths) {
  const auto steps_within = [&](const Array& room) {
    return compute::binary(BinaryOp::FloorDivide, room, sliding.stride) + 1;
  };
  const Int span = (sliding.kernel - 1) * sliding.dilation + 1;
  return compute::binary(
      BinaryOp::Minimum,
      steps_within(lengths + (2 * sliding.padding + (ceil_mode ? sliding.stride - 1 : 0) - span)),
      steps_within(lengths + (sliding.padding - 1)));
}

Intervals adaptive_intervals(Int size, Int count) {
  check_result_fits(count, sizeof(Interval));
  Intervals intervals(count);
  for (Int i = 0; i < count; ++i) {
    const Int first = i * size / count;
    intervals[i] = {first, ((i + 1) * size + count - 1) / count - first, 1, 0};
  }
  return intervals;
}

/// The slices of `x` at `sources` along `dim` as two dimensions, [windows, taps]. -1 gives zeros.
Array windows(const Array& x, Int dim, const std::vector<Int>& sources, Int taps) {
  const Int count = std::ssize(sources);
  Shape shape = x.shape();
  shape[dim] = taps;
  shape.insert(dim, count / taps);
  bool are_in_order = count == x.size(dim);
  for (Int i = 0; i < count; ++i) are_in_order &= sources[i] == i;
  if (are_in_order) return prim::reshape(x, shape);
  const IndexMap map(compute::from_host(sources.data(), count, int64, x.device()), x.size(dim),
                     IndexMap::Sources::MayRepeat);
  return prim::reshape(prim::gather(x, map, dim), shape);
}

/// The maximum along `dim`, whose gradient goes to the first element that has it.
struct FirstMaximum {
  Int dim;

  static std::string_view name() { return "max_pool"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const { return compute::reduce(ReduceOp::Max, x, dim); }
  static Saved<1> save(const Array& x, const Array& /*y*/) { return {x}; }
  Array vjp(const Array& dy, const Array& x) const {
    const Array taps = compute::reshape(compute::iota(x.size(dim), x.device()),
                                        joined(x.size(dim), padded({}, x.rank() - dim - 1)));
    return selected(
        prim::compare(CompareOp::Equal, compute::arg_reduce(ReduceOp::Max, x, dim), taps), dy);
  }
  Reads reads() const { return {{{0, {route::Sum{dim}}}}}; }
};

Array without_taps(ReduceOp op, const Array& all, Int dim) {
  Shape shape = all.shape();
  shape.erase(dim + 1);
  return prim::reshape(
      op == ReduceOp::Max ? apply(FirstMaximum{dim + 1}, all) : prim::sum(all, dim + 1), shape);
}

/// Fills a short window up with sources that change nothing.
void fill_window(ReduceOp op, Int taps, std::vector<Int>& sources) {
  while (std::ssize(sources) % taps != 0)
    sources.push_back(op == ReduceOp::Max ? sources.back() : -1);
}

/// For long windows that overlap. Level j pools 2^j pixels from each pixel on, and a window is at
/// most one run of each level, so the cost follows the logarithm of its length.
Array pooled_by_doubling(ReduceOp op, const Array& x, Int dim, const Intervals& intervals,
                         Int taps) {
  const Int step = intervals[0].step;
  std::vector<Array> levels{x};
  for (Int span = 1; 2 * span <= taps; span *= 2) {
    const Array last = levels.back();
    const Int length = last.size(dim) - span * step;
    const auto half = [&](Int start) {
      const Array part = prim::narrow(last, dim, start, length);
      Shape shape = part.shape();
      shape.insert(dim + 1, 1);
      return prim::reshape(part, shape);
    };
    levels.push_back(without_taps(op, prim::concat({half(0), half(span * step)}, dim + 1), dim));
  }
  std::vector<Int> sources;
  for (const Interval& interval : intervals) {
    Int source = interval.first;
    for (Int j = 0; j < std::ssize(levels); ++j) {
      if ((interval.count >> j & 1) != 0) {
        sources.push_back(source);
        source += step << j;
      }
      source += levels[j].size(dim);
    }
    fill_window(op, std::ssize(levels), sources);
  }
  return without_taps(op, windows(prim::concat(levels, dim), dim, sources, std::ssize(levels)),
                      dim);
}

Array pooled_along(ReduceOp op, const Array& x, Int dim, const Intervals& intervals) {
  constexpr Int most_overlap = 16;
  const Int taps = std::ranges::max(intervals, {}, &Interval::count).count;
  if (std::ssize(intervals) * taps > most_overlap * x.size(dim))
    return pooled_by_doubling(op, x, dim, intervals, taps);
  std::vector<Int> sources;
  for (const Interval& interval : intervals) {
    for (Int tap = 0; tap < interval.count; ++tap)
      sources.push_back(interval.first + tap * interval.step);
    fill_window(op, taps, sources);
  }
  return without_taps(op, windows(x, dim, sources, taps), dim);
}

/// Sums or maxima, computed with the dimensions in the order in which they lie in memory.
Array pooled(ReduceOp op, const Array& images, const std::vector<Intervals>& sides) {
  Dims order = dims_below(images.rank());
  std::stable_sort(order.begin(), order.end(),
                   [&](Int a, Int b) { return images.strides()[a] > images.strides()[b]; });
  const Dims back = inverse_permutation(order);
  Array x = prim::permute(images, order);
  for (Int side = std::ssize(sides) - 1; side >= 0; --side) {
    x = pooled_along(op, x, back[images.rank() - std::ssize(sides) + side], sides[side]);
  }
  return prim::permute(x, back);
}

/// For each window, the count of its pixels, and with `counts_padding` of its padding too.
Array window_sizes(const std::vector<Intervals>& sides, bool counts_padding, const Array& like) {
  Array sizes = compute::full({}, 1, like.dtype(), like.device());
  for (const Intervals& intervals : sides) {
    std::vector<Int> counts;
    for (const Interval& i : intervals)
      counts.push_back(i.count + (counts_padding ? i.padding : 0));
    sizes =
        prim::reshape(sizes, joined(sizes.shape(), 1)) *
        compute::cast(compute::from_host(counts.data(), std::ssize(counts), int64, like.device()),
                      like.dtype());
  }
  return sizes;
}

enum class Pool : std::uint8_t { Max, Mean, MeanWithPadding };

/// A result of the right type, whose gradient reaches `input`.
Tensor pooled_without_values(const Tensor& input, const std::vector<Windows>& sides) {
  Shape shape = input.shape();
  Dims dims;
  for (Int d = input.dim() - std::ssize(sides); const Windows& side : sides) {
    dims.push_back(d);
    shape[d++] = side.count;
  }
  return wrap(prim::clone(prim::expand(prim::sum(raw_values(input), dims), shape)), {},
              input.is_masked() ? compute::empty(shape, boolean, input.device()) : Array());
}

Int side_of(const Tensor& input, Int side, Int side_count) {
  const Int size = input.size(side - side_count);
  if (size == 0) fail<ShapeError>("an input of shape {} has no pixels.", input.shape());
  return size;
}

/// `windows_of(side, size)` gives a side's windows. A masked mean divides by the count of present
/// pixels, plus that of the `padding` in each window if it is given.
Tensor pool(Pool kind, const Tensor& input, Int side_count,
            const std::function<Windows(Int, Int)>& windows_of, const Array& padding = {}) {
  check_images(input, side_count);
  std::vector<Windows> unlisted;
  unlisted.reserve(side_count);
  for (Int side = 0; side < side_count; ++side) {
    unlisted.push_back(windows_of(side, side_of(input, side, side_count)));
  }
  if (!has_values(raw_values(input))) return pooled_without_values(input, unlisted);
  std::vector<Intervals> sides(side_count);
  std::ranges::transform(unlisted, sides.begin(), [](const Windows& side) { return side.list(); });
  const Array x = prim::widen(filled(input, kind == Pool::Max ? -HUGE_VAL : 0));
  Array y = pooled(kind == Pool::Max ? ReduceOp::Max : ReduceOp::Sum, x, sides);
  Array divisors = window_sizes(sides, kind == Pool::MeanWithPadding, x);
  Array mask;
  if (input.is_masked()) {
    const Shape sizes = part_of(x.shape(), x.rank() - side_count, x.rank());
    Array flags = without_repeats(mask_of(input));
    flags = flags.broadcast(joined(part_of(flags.shape(), 0, x.rank() - side_count), sizes));
    const Array present = pooled(ReduceOp::Sum, compute::cast(flags, x.dtype()), sides);
    mask = compute::compare(CompareOp::Less, 0, present);
    divisors = selected(
        mask, padding.defined() ? present + compute::cast(padding, x.dtype()) : present, 1);
    mask = mask.broadcast(y.shape());
  }
  if (kind != Pool::Max) y = y / divisors;
  return wrap(prim::cast(y, input.dtype()), {}, mask);
}

Tensor pool_windows(Pool kind, const Tensor& input, const std::vector<Sliding>& sides,
                    const Array& padding = {}) {
  return pool(
      kind, input, std::ssize(sides),
      [&](Int side, Int /*size*/) {
        return Windows{sides[side].steps,
                       [sliding = sides[side]] { return sliding_intervals(sliding); }};
      },
      padding);
}

/// Pools each item of a masked batch as it would be alone: from its first present line to its last.
Tensor pool_items(Pool kind, const Tensor& batch, const std::vector<Sliding>& sides,
                  bool ceil_mode) {
  using enum BinaryOp;
  const Device device = batch.device();
  const auto only_below = [](const Array& at, const Array& end, const Array& sources) {
    return selected(both(compute::compare(CompareOp::LessEqual, 0, at),
                         prim::compare(CompareOp::Less, at, end)),
                    sources, absent_source);
  };
  std::vector<Extents> extents;
  Tensor x = batch;
  // How many taps of each window lie within the item, and within the item and its padding.
  Array inside = compute::full({}, 1, int64, device);
  Array reached = inside;
  for (const Sliding& side : sides) {
    const Int dim = 2 + std::ssize(extents);
    const Extents& own = extents.emplace_back(extents_along(batch, dim));
    const Array at = compute::iota(side.size, device);
    x = picked_by_item(x, dim, only_below(at, own.length, own.first + at));
    const Array starts = compute::iota(side.steps, device) * side.stride - side.padding;
    Shape shape = joined(batch.size(0), padded({}, batch.dim() - 1));
    shape[dim] = side.steps;
    const auto taps_between = [&](Int low, const Array& high) {
      return compute::reshape(
          prim::binary(Minimum, starts + side.kernel, high) - prim::binary(Maximum, starts, low),
          shape);
    };
    inside = inside * taps_between(0, own.length);
    reached = reached * taps_between(-side.padding, own.length + side.padding);
  }
  Tensor y =
      pool_windows(kind, x, sides, kind == Pool::MeanWithPadding ? reached - inside : Array());
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const Array at = compute::iota(sides[i].steps, device) -
                     prim::binary(FloorDivide, extents[i].first, sides[i].stride);
    y = picked_by_item(y, 2 + static_cast<Int>(i),
                       only_below(at, window_counts(sides[i], ceil_mode, extents[i].length), at));
  }
  const bool keeps_sides = std::ranges::all_of(
      sides, [](const Sliding& side) { return side.stride == 1 && side.steps == side.size; });
  return keeps_sides ? masked::as_masked_tensor(y, flags_of(batch)) : y;
}

Tensor sliding_pool(Pool kind, const Tensor& input, Int side_count, const Shape& kernel,
                    const MaxPoolOptions& options) {
  check_images(input, side_count);
  const Shape& stride = options.stride.empty() ? kernel : options.stride;
  std::vector<Sliding> sides;
  sides.reserve(side_count);
  for (Int side = 0; side < side_count; ++side) {
    sides.push_back(
        counted_windows({side_of(input, side, side_count),
                         for_each_side("kernel_size", kernel, side_count, 1)[side],
                         for_each_side("stride", stride, side_count, 1)[side],
                         for_each_side("padding", options.padding, side_count, 0)[side],
                         for_each_side("dilation", options.dilation, side_count, 1)[side]},
                        options.ceil_mode));
  }
  if (!input.is_masked() || !has_values(mask_of(input))) return pool_windows(kind, input, sides);
  if (input.dim() == side_count + 2) return pool_items(kind, input, sides, options.ceil_mode);
  return squeeze(pool_items(kind, unsqueeze(input, 0), sides, options.ceil_mode), 0);
}

Tensor average_pool(const Tensor& input, Int sides, const Shape& kernel,
                    const AvgPoolOptions& options) {
  return sliding_pool(options.count_include_pad ? Pool::MeanWithPadding : Pool::Mean, input, sides,
                      kernel, {options.stride, options.padding, 1, options.ceil_mode});
}

/// Cuts each item of a masked batch into its own windows, and lays those side by side.
Tensor pool_items_adaptively(Pool kind, const Tensor& batch, const Shape& counts) {
  using enum BinaryOp;
  std::vector<Sliding> sides;
  Tensor x = batch;
  for (const Int count : counts) {
    const Int dim = 2 + std::ssize(sides);
    const auto [first, length] = extents_along(batch, dim);
    const Int taps = batch.size(dim) / count + 2;
    const Array slots = compute::iota(checked_numel({count, taps}), batch.device());
    const Array window = compute::binary(FloorDivide, slots, taps);
    const Array at = prim::binary(FloorDivide, window * length, count) + (slots - window * taps);
    const Array is_inside = prim::compare(CompareOp::Less, at * count, (window + 1) * length);
    x = picked_by_item(x, dim, selected(is_inside, first + at, absent_source));
    sides.push_back(counted_windows({count * taps, taps, taps}, false));
  }
  return pool_windows(kind, x, sides);
}

Tensor adaptive_pool(Pool kind, const Tensor& input, Int sides, const Shape& output_size) {
  check_images(input, sides);
  const Shape counts = for_each_side("output_size", output_size, sides, 1);
  // A single window covers all of an item, wherever that lies.
  if (input.is_masked() && has_values(mask_of(input)) && checked_numel(counts) > 1) {
    if (input.dim() == sides + 2) return pool_items_adaptively(kind, input, counts);
    return squeeze(pool_items_adaptively(kind, unsqueeze(input, 0), counts), 0);
  }
  return pool(kind, input, sides, [&](Int side, Int size) {
    const Int count = counts[side];
    return Windows{count, [=] { return adaptive_intervals(size, count); }};
  });
}

}  // namespace

const Operation max_pool2d_op(
    max_pool2d,
    "max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
    "The largest element of each window. The first such gets the gradient.", shapes::batched,
    in::Functional);
Tensor max_pool2d(const Tensor& input, const Shape& kernel_size, const MaxPoolOptions& options) {
  return max_pool2d_op.call(input, kernel_size, options, [&] {
    return sliding_pool(Pool::Max, input, 2, kernel_size, options);
  });
}

const Operation max_pool1d_op(
    max_pool1d,
    "max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
    "The largest element of each window. The first such gets the gradient.", shapes::batched,
    in::Functional);
Tensor max_pool1d(const Tensor& input, const Shape& kernel_size, const MaxPoolOptions& options) {
  return max_pool1d_op.call(input, kernel_size, options, [&] {
    return sliding_pool(Pool::Max, input, 1, kernel_size, options);
  });
}

const Operation avg_pool2d_op(avg_pool2d,
                              "avg_pool2d(input, kernel_size, stride=None, padding=0, "
                              "ceil_mode=False, count_include_pad=True)",
                              "The mean of each window.", shapes::batched, in::Functional);
Tensor avg_pool2d(const Tensor& input, const Shape& kernel_size, const AvgPoolOptions& options) {
  return avg_pool2d_op.call(input, kernel_size, options,
                            [&] { return average_pool(input, 2, kernel_size, options); });
}

const Operation avg_pool1d_op(avg_pool1d,
                              "avg_pool1d(input, kernel_size, stride=None, padding=0, "
                              "ceil_mode=False, count_include_pad=True)",
                              "The mean of each window.", shapes::batched, in::Functional);
Tensor avg_pool1d(const Tensor& input, const Shape& kernel_size, const AvgPoolOptions& options) {
  return avg_pool1d_op.call(input, kernel_size, options,
                            [&] { return average_pool(input, 1, kernel_size, options); });
}

const Operation adaptive_avg_pool2d_op(adaptive_avg_pool2d,
                                       "adaptive_avg_pool2d(input, output_size)",
                                       "The means of output_size windows that cover the input.",
                                       shapes::batched, in::Functional);
Tensor adaptive_avg_pool2d(const Tensor& input, const Shape& output_size) {
  return adaptive_avg_pool2d_op.call(
      input, output_size, [&] { return adaptive_pool(Pool::Mean, input, 2, output_size); });
}

const Operation adaptive_avg_pool1d_op(adaptive_avg_pool1d,
                                       "adaptive_avg_pool1d(input, output_size)",
                                       "The means of output_size windows that cover the input.",
                                       shapes::batched, in::Functional);
Tensor adaptive_avg_pool1d(const Tensor& input, const Shape& output_size) {
  return adaptive_avg_pool1d_op.call(
      input, output_size, [&] { return adaptive_pool(Pool::Mean, input, 1, output_size); });
}

const Operation adaptive_max_pool2d_op(adaptive_max_pool2d,
                                       "adaptive_max_pool2d(input, output_size)",
                                       "The maxima of output_size windows that cover the input.",
                                       shapes::batched, in::Functional);
Tensor adaptive_max_pool2d(const Tensor& input, const Shape& output_size) {
  return adaptive_max_pool2d_op.call(
      input, output_size, [&] { return adaptive_pool(Pool::Max, input, 2, output_size); });
}

const Operation adaptive_max_pool1d_op(adaptive_max_pool1d,
                                       "adaptive_max_pool1d(input, output_size)",
                                       "The maxima of output_size windows that cover the input.",
                                       shapes::batched, in::Functional);
Tensor adaptive_max_pool1d(const Tensor& input, const Shape& output_size) {
  return adaptive_max_pool1d_op.call(
      input, output_size, [&] { return adaptive_pool(Pool::Max, input, 1, output_size); });
}

}  // namespace sievegrad
