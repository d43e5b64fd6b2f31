#include "cpu_backend.h"
#include "parallel.h"

namespace sievegrad::detail::tuned {
namespace {

/// Substitution, in place. By rows each unknown pulls the known ones; by columns it pushes itself.
template <class Index>
void substitute(const CompressedRows& lines, bool by_column, const double* values, bool upper,
                double* x) {
  const auto* offsets = static_cast<const Index*>(lines.offsets);
  const auto* indices = static_cast<const Index*>(lines.indices);
  const bool diagonal_leads = upper != by_column;
  for (Int step = 0; step < lines.rows; ++step) {
    const Int line = upper ? lines.rows - 1 - step : step;
    const Int begin = offsets[line] + (diagonal_leads ? 1 : 0);
    const Int end = offsets[line + 1] - (diagonal_leads ? 0 : 1);
    double unknown = x[line];
    for (Int k = begin; !by_column && k < end; ++k) unknown -= values[k] * x[indices[k]];
    x[line] = unknown /= values[diagonal_leads ? begin - 1 : end];
    for (Int k = begin; by_column && k < end; ++k) x[indices[k]] -= values[k] * unknown;
  }
}

}  // namespace

void CpuBackend::solve_triangular(const SparseMatrix& a, bool upper, const View& b, const View& x) {
  const CompressedRows& lines = a.pattern;
  const auto run = lines.index_dtype == int32 ? substitute<std::int32_t> : substitute<Int>;
  copy(b, x);
  parallel_ranges(x.shape[0], 4 * lines.stored, [&](Int begin, Int end) {
    for (Int j = begin; j < end; ++j) {
      run(lines, a.transposed, static_cast<const double*>(a.values), upper,
          x.as<double>() + j * lines.rows);
    }
  });
}

}  // namespace sievegrad::detail::tuned
