#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// A row of a b is at least as long as the longest row of b that adds to it. That bound refuses
/// most products that are too large for the device before its kernel starts on them.
void check_product_fits(const Structure& a, const Structure& b, Device device) {
  const Int most = properties(device).most_spgemm_entries;
  if (most == INT64_MAX) return;
  const Array ends = cast(b.offsets, int64);
  const Array lengths = binary(BinaryOp::Sub, ends.sliced(0, 1, b.rows), ends.sliced(0, 0, b.rows));
  const Array longest = segment_reduce(ReduceOp::Max, gather(lengths, a.indices),
                                       cast(a.offsets, int64), iota(a.indices.numel(), device));
  const Int total =
      item(reduce(ReduceOp::Sum, binary(BinaryOp::Maximum, longest, Scalar(0)), 0)).to<Int>();
  if (total > most) {
    fail<OutOfMemoryError>(
        "the result takes at least {} entries, and on {} it can have {}. Work on a part of the "
        "operands at a time.",
        total, device, most);
  }
}

}  // namespace

ProductRows spgemm_pattern(const Structure& a, const Structure& b) {
  const Device device = a.indices.device();
  ProductRows rows{zeros(a.rows + 1, int64, device), empty(0, int32, device)};
  if (!has_values(a.indices) || !has_values(b.indices)) return rows;
  check_product_fits(a, b, device);
  backend(device).spgemm_pattern(
      compressed_rows(a), compressed_rows(b), rows.offsets.view(),
      [&](Int stored) { return data_of(rows.indices = empty(stored, int32, device)); });
  return rows;
}

Array spgemm_values(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
                    const Array& first, const Array& second) {
  const Structure& target = wanted == Factor::Left ? a : wanted == Factor::Right ? b : c;
  Array out = empty(target.indices.shape(), first.dtype(), first.device());
  if (!has_values(out)) return out;
  backend(out.device())
      .spgemm_values(wanted, {compressed_rows(a), compressed_rows(b), compressed_rows(c)},
                     data_of(contiguous(first)), data_of(contiguous(second)), out.view());
  return out;
}

Array solve_triangular(const Pattern& matrix, const Array& values, bool upper, const Array& b) {
  const Array solutions = empty({b.size(1), b.size(0)}, float64, b.device());
  if (has_values(solutions)) {
    // The copy is aligned, as cuSPARSE needs.
    backend(b.device())
        .solve_triangular(
            {compressed_rows(matrix), data_of(contiguous(values)), matrix.by_column()}, upper,
            clone(b.transposed()).view(), solutions.view());
  }
  return solutions.transposed();
}

}  // namespace sievegrad::detail::compute
