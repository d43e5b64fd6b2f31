#include <cmath>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

Int listed_position(const HeadPattern& a, Int k) { return a.order == nullptr ? k : a.order[k]; }

/// Calls `visit(value, i, j)` for each entry, head and feature, with their positions in the values
/// and in the dense arrays of the rows and of the columns.
template <class Visit>
void for_each_head_term(const HeadPattern& a, const View& dense, const Visit& visit) {
  const Int heads = dense.shape[1];
  const Int features = dense.shape[2];
  for_each_entry(a.pattern, [&](Int k, Int row, Int column) {
    for (Int at = 0; at < heads * features; ++at) {
      visit(listed_position(a, k) * heads + at / features, row * heads * features + at,
            column * heads * features + at);
    }
  });
}

}  // namespace

void ReferenceBackend::head_spmm(const HeadPattern& a, bool transposed, const View& values,
                                 const View& x, const View& y) {
  const std::vector<double> factors = as_doubles(values);
  const std::vector<double> terms = as_doubles(x);
  std::vector<double> sums(y.numel());
  for_each_head_term(a, x, [&](Int value, Int i, Int j) {
    sums[transposed ? j : i] += factors[value] * terms[transposed ? i : j];
  });
  store_doubles(sums, y.data, y.dtype);
}

void ReferenceBackend::head_sddmm(const HeadPattern& a, const View& u, const View& v,
                                  const View& out) {
  const std::vector<double> left = as_doubles(u);
  const std::vector<double> right = as_doubles(v);
  std::vector<double> dots(out.numel());
  for_each_head_term(a, u, [&](Int value, Int i, Int j) { dots[value] += left[i] * right[j]; });
  store_doubles(dots, out.data, out.dtype);
}

void ReferenceBackend::head_softmax(const HeadPattern& a, const View& in, const void* dy,
                                    const View& out) {
  const Int heads = in.shape[1];
  const std::vector<double> x = as_doubles(in);
  const std::vector<double> seeds = as_doubles(dy, in.dtype, in.numel());
  std::vector<double> results(x.size());
  for (Int line = 0; line < a.pattern.rows * heads; ++line) {
    std::vector<Int> own;
    for_each_in_row(a.pattern, line / heads, [&](Int k, Int /*column*/) {
      own.push_back(listed_position(a, k) * heads + line % heads);
    });
    double top = -HUGE_VAL;
    double total = 0;
    for (const Int at : own) top = std::max(top, x[at]);
    for (const Int at : own) total += dy == nullptr ? std::exp(x[at] - top) : x[at] * seeds[at];
    const bool is_used = std::ranges::any_of(own, [&](Int at) { return seeds[at] != 0; });
    for (const Int at : own) {
      results[at] = dy == nullptr ? std::exp(x[at] - top) / total
                    : is_used     ? x[at] * (seeds[at] - total)
                                  : 0;
    }
  }
  store_doubles(results, out.data, out.dtype);
}

}  // namespace sievegrad::detail
