#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/extents.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>

#include "positions.h"
#include "promotion.h"

namespace sievegrad {

using namespace detail;

namespace {

/// A sparse tensor of `size` along `dim`, with each coordinate there changed by `move`.
Tensor relocated(const Tensor& x, Int dim, Int size,
                 const std::function<Array(const Array&)>& move) {
  if (x.is_masked()) {
    return rearranged(x, [&](const Tensor& part) { return relocated(part, dim, size, move); });
  }
  Entries entries = entries_of(x);
  entries.at.along[dim] = move(entries.at.along[dim]);
  Shape shape = x.shape();
  shape[dim] = size;
  checked_numel(shape);
  return assemble(entries, form_of(x).without_blocks().with_shape(shape));
}

Tensor pad_with_value(const Tensor& x, Int dim, Int before, Int after, Scalar value) {
  if (x.is_sparse()) {
    if (value.to_double() != 0) {
      fail<LayoutError>("would fill the border of a {} tensor. Call to_dense() first.", x.layout());
    }
    return relocated(x, dim, x.size(dim) + before + after,
                     [&](const Array& at) { return at + before; });
  }
  const auto border = [&](Int length) {
    Shape shape = x.shape();
    shape[dim] = length;
    return expand(full({}, value, {x.dtype(), x.device()}), shape);
  };
  return cat({border(before), x, border(after)}, dim);
}

void check_can_copy(Int size, Int before, Int after, PadMode mode) {
  const Int most = mode == PadMode::Reflect    ? size - 1
                   : mode == PadMode::Circular ? size
                                               : INT64_MAX;
  if (size == 0 || std::max(before, after) > most) {
    fail<ValueError>("a dimension of {} is too short for padding of {} and {} in this mode.", size,
                     before, after);
  }
}

/// The positions within `size` that those `at`, which may lie outside it, are copies of.
Tensor copied_positions(const Tensor& at, const Tensor& size, PadMode mode) {
  return mode == PadMode::Reflect    ? (size - 1) - abs((size - 1) - abs(at))
         : mode == PadMode::Circular ? remainder(at, size)
                                     : minimum(maximum(at, 0), size - 1);
}

Tensor pad_with_copies(const Tensor& x, Int dim, Int before, Int after, PadMode mode) {
  const Int size = x.size(dim);
  check_can_copy(size, before, after, mode);
  const Tensor at = arange(-before, size + after, 1, {.device = x.device()});
  return index_select(x, dim, copied_positions(at, full({}, size, {int64, x.device()}), mode));
}

/// Pads each item of a masked batch at its own ends.
Tensor pad_items(const Tensor& x, Int dim, Int before, Int after, const PadOptions& options) {
  const auto [start, extent] = extents_along(x, dim);
  const Tensor first = wrap(start);
  const Tensor length = wrap(extent);
  const Tensor at = arange(-before, x.size(dim) + after, 1, {.device = x.device()}) - first;
  Tensor sources;
  if (options.mode == PadMode::Constant) {
    sources = where(logical_and(at >= 0, at < length), first + at, border_source);
  } else {
    const Tensor sizes = where(length > 0, length, x.size(dim));
    check_can_copy(amin(sizes).item<Int>(), before, after, options.mode);
    sources = first + copied_positions(at, sizes, options.mode);
  }
  const Tensor is_reached =
      logical_and(length > 0, logical_and(at >= -before, at < length + after));
  return picked_by_item(x, dim, values_of(where(is_reached, sources, absent_source)),
                        options.value);
}

Tensor pad_along(const Tensor& x, Int dim, Int before, Int after, const PadOptions& options) {
  constexpr Int most = Int{1} << 60;
  const Int size = x.size(dim);
  if (std::min(before, after) < -size || std::max(before, after) > most ||
      std::min<Int>(before, 0) + std::min<Int>(after, 0) < -size) {
    fail<ValueError>("cannot pad a dimension of {} by {} and {}.", size, before, after);
  }
  if (x.is_masked() && !x.is_sparse() && x.dim() > 2 && dim > 0 && has_values(mask_of(x)) &&
      size + before + after > 0) {
    if (const std::optional rows = Rows::of(x, dim)) {
      return rows->mapped(
          x, [&](const Tensor& part) { return pad_along(part, dim + 1, before, after, options); });
    }
    // A circle closes after the cut.
    if (options.mode == PadMode::Circular && std::min(before, after) < 0) {
      return pad_along(pad_along(x, dim, std::min<Int>(before, 0), std::min<Int>(after, 0), {}),
                       dim, std::max<Int>(before, 0), std::max<Int>(after, 0), options);
    }
    return pad_items(x, dim, before, after, options);
  }
  if (options.mode == PadMode::Reflect || options.mode == PadMode::Replicate)
    return pad_with_copies(x, dim, before, after, options.mode);
  const Tensor kept = slice(x, dim, {std::max<Int>(-before, 0), size + std::min<Int>(after, 0)});
  before = std::max<Int>(before, 0);
  after = std::max<Int>(after, 0);
  return options.mode == PadMode::Circular
             ? pad_with_copies(kept, dim, before, after, options.mode)
             : pad_with_value(kept, dim, before, after, options.value);
}

/// `count` copies of `x`, one after another along `dim`.
Tensor tiled(const Tensor& x, Int dim, Int count) {
  if (count == 0) return narrow(x, dim, 0, 0);
  Shape copies = x.shape();
  copies.insert(dim, count);
  Shape shape = x.shape();
  shape[dim] = checked_numel({count, x.size(dim)});
  if (!x.is_sparse()) return reshape(expand(unsqueeze(x, dim), copies), shape);
  check_result_fits(count, sizeof(Tensor));
  return cat(std::vector<Tensor>(count, x), dim);
}

Prediction interleaved_shape(ShapeQuery& query) {
  query.follows_values = query.operands.size() > 1;
  if (query.step.find("dim") == nullptr || query.rank() == 0) return {};
  return query.resized(std::nullopt);
}

}  // namespace

template <>
std::vector<std::string_view> detail::choices_of<PadMode>() {
  return {"constant", "reflect", "replicate", "circular"};
}

const Operation split_with_sizes_op(split_with_sizes, "split_with_sizes(input, split_sizes, dim=0)",
                                    "Pieces of these sizes along dim.", shapes::cut, in::Private);
std::vector<Tensor> split_with_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                     std::int64_t dim) {
  return split_with_sizes_op.call(x, sizes, dim, [&] {
    std::vector<Tensor> pieces;
    Int rest = x.size(dim);
    for (const Int size : sizes) {
      if (size < 0 || size > rest) break;
      pieces.push_back(narrow(x, dim, x.size(dim) - rest, size));
      rest -= size;
    }
    if (rest != 0 || pieces.size() != sizes.size()) {
      fail<ShapeError>("the sizes must add up to that of dimension {}, {}.", dim, x.size(dim));
    }
    return pieces;
  });
}

const Operation split_op(split, "split(input, size, dim=0)",
                         "Pieces of this size along dim; the last may be shorter.", shapes::cut,
                         in::Private);
std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t dim) {
  return split_op.call(x, size, dim, [&] {
    const Int length = x.size(dim);
    if (length == 0) return split_with_sizes(x, {0}, dim);
    if (size < 1) fail<ValueError>("the size is {}, but must be at least 1.", size);
    std::vector<Int> sizes(length / size, size);
    if (length % size != 0) sizes.push_back(length % size);
    return split_with_sizes(x, sizes, dim);
  });
}

const Operation chunk_op(chunk, "chunk(input, chunks, dim=0)", "split into at most chunks pieces.",
                         shapes::cut, in::Private);
std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim) {
  return chunk_op.call(x, chunks, dim, [&] {
    if (chunks < 1) fail<ValueError>("chunks is {}, but must be at least 1.", chunks);
    if (x.size(dim) == 0) {
      check_result_fits(chunks, sizeof(TensorImpl));
      return split_with_sizes(x, std::vector<Int>(chunks), dim);
    }
    return split(x, (x.size(dim) - 1) / chunks + 1, dim);
  });
}

const Operation tensor_split_op(
    static_cast<std::vector<Tensor> (*)(const Tensor&, Int, Int)>(tensor_split),
    "tensor_split(input, sections, dim=0)", "This many pieces, as equal as can be.", shapes::cut,
    in::Private);
std::vector<Tensor> tensor_split(const Tensor& x, std::int64_t sections, std::int64_t dim) {
  return tensor_split_op.call(x, sections, dim, [&] {
    if (sections < 1) fail<ValueError>("sections is {}, but must be at least 1.", sections);
    check_result_fits(sections, sizeof(TensorImpl));
    std::vector<Int> sizes(sections, x.size(dim) / sections);
    for (Int i = 0; i < x.size(dim) % sections; ++i) ++sizes[i];
    return split_with_sizes(x, sizes, dim);
  });
}

const Operation tensor_split_indices_op(
    static_cast<std::vector<Tensor> (*)(const Tensor&, const std::vector<Int>&, Int)>(tensor_split),
    "tensor_split/indices(input, indices, dim=0)", "The slices between these positions.",
    shapes::cut, in::Private);
std::vector<Tensor> tensor_split(const Tensor& x, const std::vector<std::int64_t>& indices,
                                 std::int64_t dim) {
  return tensor_split_indices_op.call(x, indices, dim, [&] {
    std::vector<Tensor> pieces(indices.size() + 1);
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      pieces[i] =
          slice(x, dim, {i == 0 ? 0 : indices[i - 1], i < indices.size() ? indices[i] : INT64_MAX});
    }
    return pieces;
  });
}

const Operation unbind_op(
    unbind, "unbind(input, dim=0)",
    "Each position along dim, without that dimension. Views of a strided tensor.",
    shapes::without_dim, in::Private);
std::vector<Tensor> unbind(const Tensor& x, std::int64_t dim) {
  return unbind_op.call(x, dim, [&] {
    std::vector<Tensor> pieces(x.size(dim));
    // With `dim` outermost, each piece is found without looking at the others.
    const bool is_matrix = x.is_sparse() && x.dim() == 2 && x.dense_dim() == 0;
    const Tensor whole = !is_matrix              ? x
                         : wrap_dim(dim, 2) == 0 ? x.to_sparse_csr()
                                                 : x.to_sparse_csc();
    for (Int i = 0; i < std::ssize(pieces); ++i) {
      pieces[i] = finish_view(select(whole, dim, i), x);
    }
    return pieces;
  });
}

const Operation flip_op(flip, "flip(input, dims)", "A copy with the order along dims reversed.",
                        shapes::of_input, in::Private);
Tensor flip(const Tensor& x, const Dims& dims) {
  return flip_op.call(x, dims, [&] {
    Tensor flipped = dims.empty() ? x.clone() : x;
    for (const Int dim : distinct_dims(dims, x.dim())) {
      const auto mirror = [last = x.size(dim) - 1](const Array& at) { return last - at; };
      flipped = x.is_sparse() ? relocated(flipped, dim, x.size(dim), mirror)
                              : index_select(flipped, dim,
                                             wrap(mirror(compute::iota(x.size(dim), x.device()))));
    }
    return flipped;
  });
}

const Operation roll_op(roll, "roll(input, shifts, dims=None)",
                        "A copy with position i along dims moved to (i + shift) mod size.",
                        shapes::of_input);
Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims) {
  return roll_op.call(x, shifts, dims, [&] {
    if (shifts.size() != std::max<Int>(dims.size(), 1)) {
      fail<ValueError>("takes one shift for each of the dimensions {}, not {}.", dims, shifts);
    }
    Tensor rolled = dims.empty() ? flatten(x) : x;
    for (Int i = 0; i < shifts.size(); ++i) {
      const Int dim = dims.empty() ? 0 : wrap_dim(dims[i], x.dim());
      const Int size = rolled.size(dim);
      const Int shift = size == 0 ? 0 : shifts[i] % size + (shifts[i] % size < 0 ? size : 0);
      const auto move = [&](const Array& at) {
        return compute::binary(BinaryOp::Remainder, at - (size - shift), std::max<Int>(size, 1));
      };
      rolled = x.is_sparse() ? relocated(rolled, dim, size, move)
                             : cat({narrow(rolled, dim, size - shift, shift),
                                    narrow(rolled, dim, 0, size - shift)},
                                   dim);
    }
    return reshape(rolled, x.shape());
  });
}

const Operation repeat_op(
    repeat, "repeat(input, counts)",
    "Whole copies side by side, this many along each dimension. More counts add dimensions.",
    in::Private);
Tensor repeat(const Tensor& x, const Shape& counts) {
  return repeat_op.call(x, counts, [&] {
    if (counts.size() < x.dim() || std::ranges::any_of(counts, [](Int n) { return n < 0; })) {
      fail<ShapeError>("takes a count from 0 on for each dimension of shape {}, not {}.", x.shape(),
                       counts);
    }
    Tensor copies = x;
    while (copies.dim() < counts.size()) copies = unsqueeze(copies, 0);
    for (Int dim = counts.size() - 1; dim >= 0; --dim) {
      if (counts[dim] != 1) copies = tiled(copies, dim, counts[dim]);
    }
    return &raw_values(copies).storage() == &raw_values(x).storage() ? copies.clone()
                                                                     : copies.contiguous();
  });
}

Tensor tile(const Tensor& x, const Shape& counts) {
  return repeat(x, padded(counts, std::max(x.dim(), counts.size())));
}

const Operation repeat_interleave_op(repeat_interleave,
                                     "repeat_interleave(input, repeats, dim=None)",
                                     "Each position along dim, repeats times.", interleaved_shape,
                                     in::Private);
Tensor repeat_interleave(const Tensor& x, const Operand& repeats, std::optional<std::int64_t> dim) {
  return repeat_interleave_op.call(x, repeats, dim, [&] {
    const Tensor whole = dim ? x : flatten(x);
    const Int size = whole.size(dim.value_or(0));
    const Tensor given =
        repeats.is_number() ? tensor(repeats.number(), {.device = x.device()}) : repeats.tensor();
    if (!broadcasts_to(given.shape(), size)) {
      fail<ShapeError>("repeats has shape {}, but must hold one count, or {}.", given.shape(),
                       size);
    }
    const Array counts = checked_positions(given, INT32_MAX, "repeats").broadcast(size);
    if (repeats.is_number()) {
      const Int each = repeats.number().to<Int>();
      if (each < 0) fail<IndexError>("repeats is {}, but must be at least 0.", each);
      if (whole.layout() == sparse_coo && whole.dim() == 1 && whole.dense_dim() == 0) {
        // A list of positions would be as long as the result, of which little may be stored.
        return flatten(expand(unsqueeze(whole, 1), {size, each})).clone();
      }
      const Array copies = compute::iota(checked_numel({size, each}), x.device());
      return index_select(whole, dim.value_or(0),
                          wrap(compute::binary(BinaryOp::FloorDivide, copies, each)));
    }
    const Ranges copies =
        ranges(compute::zeros(size, int64, x.device()), compute::contiguous(counts));
    return index_select(whole, dim.value_or(0), wrap(copies.owners));
  });
}

const Operation pad_op(
    pad, "pad(input, pad, mode='constant', value=None)",
    "Adds pad[0] before and pad[1] after the last dimension, and so on towards the first.",
    in::Functional);
Tensor pad(const Tensor& x, const Shape& amounts, const PadOptions& options) {
  return pad_op.call(x, amounts, options, [&] {
    if (amounts.size() % 2 != 0 || amounts.size() > 2 * x.dim()) {
      fail<ShapeError>("{} must hold two amounts for each of the last dimensions of shape {}.",
                       amounts, x.shape());
    }
    if (options.mode != PadMode::Constant && options.value.to_double() != 0) {
      fail<ValueError>("the value is {}, but only the mode 'constant' takes one.",
                       options.value.to_double());
    }
    check_fits(options.value, x.dtype());
    std::optional<Tensor> padded;
    for (Int i = 0; i < amounts.size(); i += 2) {
      if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
      padded =
          pad_along(padded.value_or(x), x.dim() - 1 - i / 2, amounts[i], amounts[i + 1], options);
    }
    return padded ? *padded : x.clone();
  });
}

}  // namespace sievegrad
