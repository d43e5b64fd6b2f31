#include <map>
#include <set>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {

void ReferenceBackend::spgemm_pattern(const CompressedRows& a, const CompressedRows& b,
                                      const View& offsets, const IndexAllocator& make_indices) {
  std::vector<std::int32_t> indices;
  offsets.as<Int>()[0] = 0;
  for (Int row = 0; row < a.rows; ++row) {
    std::set<Int> columns;
    for_each_in_row(a, row, [&](Int, Int inner) {
      for_each_in_row(b, inner, [&](Int, Int column) { columns.insert(column); });
    });
    indices.insert(indices.end(), columns.begin(), columns.end());
    offsets.as<Int>()[row + 1] = std::ssize(indices);
  }
  std::ranges::copy(indices, static_cast<std::int32_t*>(make_indices(std::ssize(indices))));
}

void ReferenceBackend::spgemm_values(Factor wanted, const SpgemmPatterns& patterns,
                                     const void* first, const void* second, const View& out) {
  std::map<std::pair<Int, Int>, Int> position_in_c;
  for_each_entry(patterns.c, [&](Int k, Int i, Int j) { position_in_c[{i, j}] = k; });
  with_type(out.dtype, [&]<class T>(T) {
    std::vector<Total<T>> totals(out.numel());
    const auto add = [&](Int to, Int in_first, Int in_second) {
      totals[to] += term(static_cast<const T*>(first)[in_first]) *
                    term(static_cast<const T*>(second)[in_second]);
    };
    for_each_entry(patterns.a, [&](Int in_a, Int row, Int inner) {
      for_each_in_row(patterns.b, inner, [&](Int in_b, Int column) {
        const Int in_c = position_in_c.at({row, column});
        if (wanted == Factor::Left) add(in_a, in_b, in_c);
        if (wanted == Factor::Right) add(in_b, in_a, in_c);
        if (wanted == Factor::Product) add(in_c, in_a, in_b);
      });
    });
    for (Int k = 0; k < out.numel(); ++k) out.as<T>()[k] = narrow<T>(totals[k]);
  });
}

void ReferenceBackend::solve_triangular(const SparseMatrix& a, bool upper, const View& b,
                                        const View& x) {
  const Int size = a.pattern.rows;
  std::vector<std::map<Int, double>> rows(size);
  for_each_entry(a.pattern, [&](Int k, Int row, Int column) {
    if (a.transposed) std::swap(row, column);
    rows[row][column] = static_cast<const double*>(a.values)[k];
  });
  for (Int system = 0; system < b.shape[0]; ++system) {
    for (Int step = 0; step < size; ++step) {
      const Int i = upper ? size - 1 - step : step;
      double rest = element<double>(b, system, i);
      for (const auto& [j, value] : rows[i]) {
        if (j != i) rest -= value * element<double>(x, system, j);
      }
      element<double>(x, system, i) = rest / rows[i].at(i);
    }
  }
}

}  // namespace sievegrad::detail
