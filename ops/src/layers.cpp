#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/random_math.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/rows.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/detail/padding_row.h>
#include <sievegrad/ops/layers.h>

#include "positions.h"

namespace sievegrad {

using namespace detail;

namespace {

struct DropElements {
  static constexpr std::size_t auxiliary_outputs = 1;  ///< Which elements were kept.
  double p;

  static std::string_view name() { return "dropout"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  std::array<Array, 2> run(const Array& x) const {
    return compute::dropout({p, compute::next_random_key()}, x);
  }
  static Saved<1> save(const Array& /*x*/, const Array& /*y*/, const Array& kept) { return {kept}; }
  Array vjp(const Array& dy, const Array& kept) const {
    if (is_differentiated(dy)) return prim::where(kept, dy * math::kept_scale(p), 0);
    return compute::dropout({p}, dy, kept)[0];
  }
};

Tensor look_up_present(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  require_strided_layout(input);
  // Checking them in place lets an error name the position that the user knows.
  const Shape shape = joined(input.shape(), 1);
  const Array indices =
      checked_positions(zero_filled(input), std::max<Int>(weight.size(0), 1), "input");
  const Rows rows = Rows::along(compute::reshape(mask_of(input), shape), dims_below(input.dim()));
  const Array present = rows.gathered(compute::reshape(indices, shape));
  const Shape listed = part_of(present.shape(), 0, present.rank() - 1);
  return rows.packed(
      values_of(embedding(wrap(compute::reshape(present, listed)), weight, options)));
}

}  // namespace

const Operation dropout_op(
    dropout, "dropout(input, p=0.5, training=True)",
    "In training, zeroes each stored entry with probability p and divides the rest by 1 - p.",
    shapes::on_pattern, tags::Converts, in::Private, Domain::All);
Tensor dropout(const Tensor& input, double p, bool training) {
  return dropout_op.call(input, p, training, [&] {
    if (!(p >= 0 && p <= 1)) fail<ValueError>("p is {}, but must be from 0 to 1.", p);
    if (!training || p == 0) return input;
    check_floating(input);
    const PerRankRandomGuard per_rank;
    return map_values(input, 0, [&](const Array& x) {
      if (compute::supports(x.device(), Dropout{p})) return apply(DropElements{p}, x)[0];
      const Array draws = compute::random(Distribution::Uniform, x.shape(), float32, x.device());
      return prim::where(compute::compare(CompareOp::Less, draws, p), 0,
                         p == 1 ? x : x * (1 / (1 - p)));
    });
  });
}

const Operation embedding_op(
    embedding, "embedding(input, weight, *, sparse=False, padding_idx=None)",
    "weight[input]. With sparse, a leaf's gradient is COO with just the "
    "rows that were looked up. Row padding_idx gets none. An absent index gives an absent row.",
    [](ShapeQuery& query) { return known(query.shape()) + known(query.shape(1), 1); },
    in::Functional);
Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  return embedding_op.call(input, weight, options, [&] {
    const Array& table = strided_values(weight);
    if (table.rank() != 2)
      fail<ShapeError>("the weight has shape {}, not [rows, width].", table.shape());
    if (input.is_masked()) return look_up_present(input, weight, options);
    const Int height = table.size(0);
    const Array given = checked_positions(input, height, "input");
    const auto look_up = [&](const Array& rows) {
      return options.sparse ? prim::look_up(table, rows)
                            : prim::gather(table, {rows, height, IndexMap::Sources::MayRepeat});
    };
    const Array rows = compute::reshape(given, given.numel());
    const Shape shape = joined(given.shape(), table.size(1));
    if (!options.padding_idx) return wrap(prim::reshape(look_up(rows), shape));

    const Int padding = padding_row(*options.padding_idx, height);
    const Array is_real = compute::compare(CompareOp::NotEqual, rows, padding);
    const auto look_up_real = [&] {
      const IndexMap real(compute::nonzero(is_real), rows.size(0), IndexMap::Sources::Distinct);
      return prim::segment_sum(look_up(compute::gather(rows, real.sources())), real);
    };
    // A strided gradient may as well add zeros to the padding row, which saves counting the others.
    const bool skips_padding =
        options.sparse || !compute::properties(rows.device()).is_asynchronous;
    const Array found = skips_padding ? look_up_real() : look_up(rows);
    return wrap(prim::reshape(prim::where(compute::reshape(is_real, {rows.size(0), 1}), found,
                                          table.sliced(0, padding, 1)),
                              shape));
  });
}

}  // namespace sievegrad
