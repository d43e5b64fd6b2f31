// A pattern with few gaps is multiplied by the dense kernel, which uses each loaded number many
// times. That kernel packs its operands a block at a time, and the matrix is expanded only there.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_types.h>

#include <atomic>
#include <cmath>

#include "cpu_backend.h"
#include "gemm.h"
#include "packing.h"
#include "parallel.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

struct BitmapPlan {
  explicit BitmapPlan(const CompressedRows& pattern)
      : words_per_row(pattern.columns / 64 + 1),
        words(pattern.rows * words_per_row + 1),
        starts(words.size()) {
    std::ranges::fill(words, 0);
    with_index_type(pattern.index_dtype, [&]<class Index>(Index) {
      const auto* offsets = static_cast<const Index*>(pattern.offsets);
      const auto* indices = static_cast<const Index*>(pattern.indices);
      parallel_ranges(pattern.rows, 4 * pattern.columns, [&](Int begin, Int end) {
        for (Int row = begin; row < end; ++row) {
          const Int last = offsets[row + 1];
          for (Int i = 0, k = offsets[row]; i < words_per_row; ++i) {
            starts[row * words_per_row + i] = k;
            std::uint64_t word = 0;
            for (; k < last && indices[k] >> 6 == i; ++k)
              word |= std::uint64_t{1} << (indices[k] & 63);
            words[row * words_per_row + i] = word;
          }
        }
      });
    });
  }

  Int words_per_row;
  HostBuffer<std::uint64_t> words;
  HostBuffer<Int> starts;
};

Bitmap bitmap_of(const CompressedRows& pattern) {
  const auto& plan = pattern.plans->get<BitmapPlan>(0, [&] { return BitmapPlan(pattern); });
  return {plan.words.data(), plan.starts.data(), pattern.rows, plan.words_per_row, pattern.stored};
}

/// The shape of the full matrix, without data.
Matrix full_shape(const CompressedRows& pattern) {
  return {nullptr, pattern.rows, pattern.columns};
}

/// It tests the sum, so it can return false for finite numbers. That only costs the slower kernel.
bool is_finite(const Matrix& contiguous, DType dtype) {
  const Int count = contiguous.rows * contiguous.columns;
  double wide = 0;
  float narrow = 0;
  void* total = dtype == float64 ? static_cast<void*>(&wide) : &narrow;
  fold_loop(ReduceOp::Sum, dtype, true)(contiguous.data, count, 0, 1, total);
  return std::isfinite(wide + narrow);
}

/// The matrix is always expanded along its own rows, so a transposed one is the right factor of
/// the transposed product. False if a gap's zero may have met infinity or NaN.
bool write_sums(const SparseProduct& product, const Bitmap& bitmap) {
  const bool transposed = product.matrix.transposed;
  const DType dtype = product.dtype;
  const Matrix full = full_shape(product.matrix.pattern);
  const Matrix out = transposed ? product.sums.transposed() : product.sums;
  DenseProduct dense{product.dense_dtype, transposed ? product.gathered.transposed() : full,
                     transposed ? full : product.gathered, out};
  (transposed ? dense.fill_b : dense.fill_a) = [&](const FullBlock& block) {
    bitmap_loop(dtype, true)(bitmap, const_cast<void*>(product.matrix.values), block);
  };
  std::atomic<bool> finite = true;
  dense.take_c = [&](Int row, Int column, const Matrix& sums, int /*thread*/) {
    if (!is_finite(sums, dtype)) finite = false;
    if (product.bias != nullptr) {
      const View all = (transposed ? sums.transposed() : sums).view(dtype);
      char* bias = static_cast<char*>(const_cast<void*>(product.bias));
      cpu_backend().binary(
          BinaryOp::Add, all,
          View{bias + (transposed ? column : row) * sums.size, dtype, all.shape, {1, 0}}, all);
    }
    convert_matrix(sums, dtype, out.block(row, column, sums.rows, sums.columns), dense.dtype);
  };
  multiply_dense(dense);
  return finite;
}

void write_dots(const SparseProduct& product, const Bitmap& bitmap) {
  DenseProduct dense{product.dense_dtype, product.own, product.gathered.transposed(),
                     full_shape(product.matrix.pattern)};
  dense.take_c = [&](Int row, Int column, const Matrix& all, int /*thread*/) {
    bitmap_loop(product.dtype, false)(
        bitmap, product.dots, {row, column, all.rows, all.columns, all.panel(), all.columns, 0});
  };
  multiply_dense(dense);
}

}  // namespace

bool is_nearly_full(const SparseProduct& product) {
  constexpr Int least_side = 32;
  const CompressedRows& pattern = product.matrix.pattern;
  const Int width = product.gathered.columns;
  // The two kernels are level at these densities, on Zen 5 with AVX-512 and on Zen 3 with AVX2.
  const bool has_wide_vectors = register_budget(float32).lanes >= 16;
  const double least_density = !has_wide_vectors ? 0.65 : width < 64 ? 0.6 : 0.75;
  return std::min({pattern.rows, pattern.columns, width}) >= least_side &&
         product.density() >= least_density;
}

bool multiply_nearly_full(const SparseProduct& product) {
  if (!is_nearly_full(product)) return false;
  const Bitmap bitmap = bitmap_of(product.matrix.pattern);
  if (product.wants_sums() && !write_sums(product, bitmap)) return false;
  if (product.wants_dots())
    write_dots(product.matrix.transposed ? product.transposed() : product, bitmap);
  return true;
}

}  // namespace sievegrad::detail::tuned
