#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/detail/padding_row.h>
#include <sievegrad/ops/layers.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>

#include "positions.h"

namespace sievegrad {

using namespace detail;

template <>
std::vector<std::string_view> detail::choices_of<BagMode>() {
  return {"sum", "mean", "max"};
}

namespace {

/// Bag b holds the rows from rows[offsets[b]] up to rows[offsets[b + 1]] of a table.
struct Bags {
  Array offsets;
  Array rows;

  Int count() const { return offsets.size(0) - 1; }
  Array sizes() const {
    return compute::reshape(offsets.sliced(0, 1, count()) - offsets.sliced(0, 0, count()),
                            {count(), 1});
  }
  Array bag_of_each() const { return segment_of_each(offsets, rows.size(0)); }
  /// Whether to spend nothing on the rows of a table of this height that no bag holds.
  bool hold_few_of(Int height) const { return rows.size(0) < height / 4; }
};

/// Its gradient is the same sum over the bags turned around: for each row, the bags that hold it.
struct SumBags {
  Bags bags;
  Shape table_shape;
  bool has_sparse_gradient = false;

  static std::string_view name() { return "embedding_bag"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& table) const {
    return compute::segment_reduce(ReduceOp::Sum, table, bags.offsets, bags.rows);
  }
  Gradient vjp(const Array& dy) const {
    const compute::Sorted sorted = compute::sort(bags.rows);
    const Array holders = compute::gather(bags.bag_of_each(), sorted.order);
    const auto sums = [&](const Array& starts) {
      return apply(SumBags{{starts, holders}, dy.shape()}, dy);
    };
    const Int height = table_shape[0];
    if (!has_sparse_gradient && !bags.hold_few_of(height)) {
      return sums(compute::lower_bound(sorted.keys, compute::iota(height + 1, dy.device())));
    }
    const Array firsts = compute::nonzero(run_starts(sorted.keys));
    const Array used = compute::gather(sorted.keys, firsts);
    const Array values = sums(appended(firsts, holders.size(0)));
    if (has_sparse_gradient) return {values, pattern_from_keys(used, {sparse_coo, table_shape, 1})};
    return {values, Part(table_shape, table_shape, used, 0)};
  }
  Reads reads() const {
    using enum IndexMap::Sources;
    return {{{0,
              {route::Gather{{bags.rows, table_shape[0], MayRepeat}},
               route::SegmentSum{{bags.bag_of_each(), bags.count(), MayRepeat}}}}}};
  }
};

/// The checked starts of the bags, and the end of the last.
Array bag_offsets(const Tensor& input, const Tensor& offsets, bool include_last_offset) {
  if (input.dim() != (offsets.defined() ? 1 : 2)) {
    fail<ShapeError>(
        "takes a vector of indices with offsets, or a matrix without, but received shape {} {}.",
        input.shape(), offsets.defined() ? "with offsets" : "without");
  }
  if (!offsets.defined()) return compute::iota(input.size(0) + 1, input.device()) * input.size(1);
  if (offsets.dim() != 1 || (include_last_offset && offsets.numel() == 0)) {
    fail<ShapeError>("the offsets have shape {}, but must be a vector{}.", offsets.shape(),
                     include_last_offset ? " that ends the last bag" : "");
  }
  const Array given = checked_positions(offsets, input.numel() + 1, "offsets");
  Array all = include_last_offset ? given : appended(given, input.numel());
  const Int count = all.size(0) - 1;
  const Array firsts = given.sliced(0, 0, std::min<Int>(given.size(0), 1));
  if (first_true(compute::compare(CompareOp::NotEqual, firsts, 0)) >= 0) {
    fail<ValueError>("the first offset is {}, but must be 0.", element_at(given, 0).to<Int>());
  }
  const Int fall = first_true(
      compute::compare(CompareOp::Less, all.sliced(0, 1, count), all.sliced(0, 0, count)));
  if (fall >= 0) fail<ValueError>("offsets[{}] is below the offset before it.", fall + 1);
  return all;
}

/// Multiplies the table by the bags as a CSR matrix, in float32 for halves. Repeated rows of a bag
/// become one entry.
Array reduce_as_product(const Bags& bags, const Array& factors, const Array& table,
                        const EmbeddingBagOptions& options) {
  Array rows = bags.rows;
  Array read = table;
  if (options.sparse || bags.hold_few_of(table.size(0))) {
    const IndexMap all(rows, table.size(0), IndexMap::Sources::MayRepeat);
    const UsedSources& used = used_sources(all);
    rows = used.map.sources();
    read = options.sparse
               ? prim::look_up(table, used.sources)
               : prim::gather(table, {used.sources, table.size(0), IndexMap::Sources::Distinct});
  }
  const auto [matrix, places] = place_cells(bags.bag_of_each() * read.size(0) + rows,
                                            {sparse_csr, {bags.count(), read.size(0)}});
  const DType wide = accumulation_dtype(table.dtype());
  const auto ones = [&](Int count) { return compute::full(count, 1, wide, table.device()); };
  if (options.mode == BagMode::Max) {
    return extreme_products(ReduceOp::Max, wrap(ones(matrix.stored()), matrix), read);
  }
  const Array terms = factors.defined() ? prim::widen(factors) : ones(rows.size(0));
  return prim::spmm(matrix, prim::segment_sum(terms, places), prim::widen(read));
}

Array reduce_bags(const Bags& bags, const Array& factors, const Array& table,
                  const EmbeddingBagOptions& options) {
  const bool is_mean = options.mode == BagMode::Mean;
  const bool is_plain_sum = !factors.defined() && options.mode != BagMode::Max &&
                            table.is_contiguous() && !(is_mean && is_half(table.dtype()));
  Array reduced = is_plain_sum ? apply(SumBags{bags, table.shape(), options.sparse}, table)
                               : reduce_as_product(bags, factors, table, options);
  if (is_mean) {
    reduced = reduced /
              compute::cast(compute::binary(BinaryOp::Maximum, bags.sizes(), 1), reduced.dtype());
  }
  return prim::cast(reduced, table.dtype());
}

void check_bag_factors(const Tensor& input, const Tensor& weight,
                       const EmbeddingBagOptions& options) {
  const Tensor& factors = options.per_sample_weights;
  if (!factors.defined()) return;
  if (options.mode != BagMode::Sum) fail<ValueError>("per_sample_weights needs the mode 'sum'.");
  require_strided_layout(factors);
  check_same_dtype(factors, weight);
  if (factors.shape() != input.shape()) {
    fail<ShapeError>("per_sample_weights has shape {}, but the input has {}.", factors.shape(),
                     input.shape());
  }
}

Prediction bags_shape(ShapeQuery& query) {
  const Size count = query.rank() == 2
                         ? query.shape()[0]
                         : Size::combined('-', query.shape(2)[0],
                                          query.step.number("include_last_offset") != 0 ? 1 : 0);
  return {count, query.shape(1)[1]};
}

}  // namespace

const Operation embedding_bag_op(
    embedding_bag,
    "embedding_bag(input, weight, offsets=None, *, mode='mean', sparse=False, "
    "per_sample_weights=None, include_last_offset=False, padding_idx=None)",
    "The 'sum', 'mean' or 'max' of the rows of weight in each bag: a row of a matrix of indices, "
    "or the part of a vector that starts at an offset. Absent indices are left out.",
    bags_shape, in::Functional);
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  return embedding_bag_op.call(input, weight, offsets, options, [&] {
    const Array& table = floating_values(weight);
    if (table.rank() != 2) {
      fail<ShapeError>("the weight has shape {}, not [rows, width].", table.shape());
    }
    require_strided_layout(input);
    check_bag_factors(input, weight, options);
    const Int height = table.size(0);
    const Int total = input.numel();
    Bags bags{bag_offsets(input, offsets, options.include_last_offset),
              compute::reshape(checked_positions(zero_filled(input), height, "input"), total)};
    const Tensor& given = options.per_sample_weights;
    Array factors = given.defined() ? prim::reshape(filled(given), total) : Array();
    const auto keep = [&](const Array& flags) {
      if (input.device().is_meta()) return;
      const Array kept = compute::nonzero(flags);
      bags = {compute::lower_bound(kept, bags.offsets), compute::gather(bags.rows, kept)};
      if (!factors.defined()) return;
      factors = prim::gather(factors, {kept, factors.size(0), IndexMap::Sources::Distinct});
    };

    const Array present = both(mask_of(input), given.defined() ? mask_of(given) : Array());
    if (present.defined()) keep(present);
    const Array mask =
        present.defined() ? compute::compare(CompareOp::NotEqual, bags.sizes(), 0) : Array();
    if (options.padding_idx) {
      const Int padding = padding_row(*options.padding_idx, height);
      keep(compute::compare(CompareOp::NotEqual, bags.rows, padding));
    }
    // The last offset may leave indices that belong to no bag.
    if (offsets.defined() && (options.include_last_offset || bags.count() == 0)) {
      const Int length = bags.rows.size(0);
      const Array end = bags.offsets.sliced(0, bags.count(), 1) * std::min<Int>(bags.count(), 1);
      keep(compute::compare(CompareOp::Less, compute::iota(length, input.device()),
                            end.broadcast(length)));
    }
    const Array reduced = reduce_bags(bags, factors, table, options);
    return wrap(reduced, {}, mask.defined() ? mask.broadcast(reduced.shape()) : mask);
  });
}

}  // namespace sievegrad
