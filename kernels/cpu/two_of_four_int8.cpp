// A dot product of four bytes takes a whole group at once, so a few rows at a time get their zeros
// back, and meet panels of x in which each group's four rows are interleaved.

#include <sievegrad/core/detail/host_buffer.h>

#include "parallel.h"
#include "processor.h"
#include "two_of_four_products.h"

namespace sievegrad::detail::tuned {
namespace {

constexpr Int byte_strip_rows = 8 * gemm_tile_rows;

/// Into [groups, width] words. The products take one factor without a sign, so 128 is added.
void interleave_groups(const Matrix& x, Int width, std::uint32_t* words) {
  const Int groups = x.rows / 4;
  auto* bytes = reinterpret_cast<char*>(words);
  if (x.row_step == 1 && x.column_step % 4 == 0 &&
      reinterpret_cast<std::uintptr_t>(x.data) % 4 == 0) {
    pack({x.data, groups, x.columns, 4, x.column_step, 4}, {bytes, 4 * width});
  } else {
    std::fill_n(words, groups * width, 0);
    for (Int i = 0; i < 4; ++i) {
      copy_matrix({x.data + i * x.row_step, groups, x.columns, 4 * x.row_step, x.column_step, 1},
                  {bytes + i, groups, x.columns, 4 * width, 4, 1});
    }
  }
  for (Int i = 0; i < groups * width; ++i) words[i] ^= 0x80808080U;
}

}  // namespace

void multiply_bytes(const TwoOfFourProduct& product) {
  const ByteLoops loops = byte_loops();
  const TwoOfFour& pattern = product.pattern;
  const Matrix x = Matrix::of(product.x);
  const Matrix y = Matrix::of(product.y);
  const Int lanes = register_budget(float32).lanes;
  const Int groups = pattern.columns / 4;
  const Int step = std::min(loops.panel_width, round_up(x.columns, lanes));
  const Int panels = ceil_div(x.columns, step);
  const auto width_at = [&](Int column) {
    return round_up(std::min(step, x.columns - column), lanes);
  };
  const int threads = threads_for(pattern.rows * groups * ceil_div(x.columns, lanes));
  const HostBuffer<std::uint32_t> packed(groups * step * panels);
  parallel_for(threads, panels, [&](Int panel, int) {
    const Int column = panel * step;
    interleave_groups(x.block(0, column, x.rows, step), width_at(column), &packed[groups * column]);
  });

  // A task's panels stay in the second-level cache for the next strip.
  const Int span = std::max<Int>(cache_sizes().level2 / 2 / (4 * groups * step), 1) * step;
  const Int strips = ceil_div(pattern.rows, byte_strip_rows);
  const Int tallest = std::min(byte_strip_rows, pattern.rows);
  const HostBuffer<std::uint32_t> words(threads * tallest * groups);
  const HostBuffer<std::int32_t> sums(threads * tallest * step);
  const HostBuffer<float> as_floats(product.y.dtype == float32 ? sums.size() : 0);
  parallel_for(threads, strips * ceil_div(x.columns, span), [&](Int task, int thread) {
    const Int first_row = task % strips * byte_strip_rows;
    const Int rows = std::min(byte_strip_rows, pattern.rows - first_row);
    std::uint32_t* own_words = &words[thread * tallest * groups];
    std::array<std::int32_t, byte_strip_rows> totals{};
    loops.expand(rows_of(pattern, first_row, rows),
                 static_cast<const std::int8_t*>(product.values) + first_row * 2 * groups,
                 own_words, totals.data());
    const Int begin = task / strips * span;
    for (Int column = begin; column < std::min(begin + span, x.columns); column += step) {
      const Int width = width_at(column);
      const Int own = thread * tallest * step;
      loops.multiply(own_words, totals.data(), rows, groups, &packed[groups * column], width,
                     &sums[own]);
      void* result = &sums[own];
      if (product.y.dtype == float32) {
        result = &as_floats[own];
        convert(convert_loop(int32, float32), result, &sums[own], rows * width);
      }
      store_with_epilogue(product, static_cast<char*>(result), width, first_row,
                          y.block(first_row, column, rows, step));
    }
  });
}

}  // namespace sievegrad::detail::tuned
