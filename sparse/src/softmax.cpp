#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/softmax_gradient.h>
#include <sievegrad/kernels/detail/compute_masked.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {
namespace {

const IndexMap& row_of_each(const Pattern& rows) { return elements_in({rows.rows(), 1}, rows); }

/// For each entry, the sum over its row.
Array row_totals(const Array& x, const Pattern& rows) {
  return prim::gather(prim::segment_sum(x, row_of_each(rows)), row_of_each(rows));
}

struct RowSoftmax {
  bool log;
  Pattern rows;

  std::string_view name() const { return log ? "sparse.log_softmax" : "sparse.softmax"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const { return compute::row_softmax(log, rows.structure(), x); }
  static Saved<1> save(const Array& /*x*/, const Array& y) { return {y}; }
  Array vjp(const Array& dy, const Array& output) const {
    const auto totals = [&](const Array& x) { return row_totals(x, rows); };
    const auto rule = [&](const Array& y) {
      if (!is_differentiated(y, dy))
        return compute::row_softmax_backward(log, rows.structure(), y, dy);
      return composed_softmax_gradient(log, y, dy, totals);
    };
    return softmax_gradient(output, dy, rule, totals);
  }
};

}  // namespace

Tensor stored_softmax(bool log, const Tensor& x, Int dim) {
  const auto [rows, order] = lines_along(pattern_of(x), dim);
  Array values = flat_values(x);
  if (order.defined()) values = prim::gather(values, order);
  values = apply(RowSoftmax{log, rows}, values);
  return placed(values, {pattern_of(x), order});
}

}  // namespace sievegrad::detail
