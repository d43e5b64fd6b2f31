// Dense columns are cut into panels whose rows fill the registers, and a panel into blocks that
// stay in the first-level cache while a strip of the result, in the second, passes them. Values and
// positions are read where they lie. Sums go block by block and dots panel by panel, so neither
// the strips nor the thread count can change a bit.

#include "cpu_backend.h"
#include "parallel.h"
#include "processor.h"
#include "two_of_four_products.h"
#include "widening.h"

namespace sievegrad::detail::tuned {
namespace {

/// Longer sums are left to the kernels that add them up in pieces.
constexpr Int deepest_group_sum = longest_plain_sum * group_block_rows / 2;
/// Up to this many dense columns, vectors run along the sparse rows instead.
constexpr Int most_single_columns = 6;
constexpr Int group_tile_columns = 2 * group_tile_entries;

/// The entries of each block of rows, column by column, for the transposed product.
struct ColumnOrder {
  explicit ColumnOrder(const TwoOfFour& pattern)
      : counts(ceil_div(pattern.rows, group_block_rows) * pattern.columns),
        places(pattern.rows * pattern.entries_per_row()) {
    const Int blocks = ceil_div(pattern.rows, group_block_rows);
    parallel_for(threads_for(places.size()), blocks, [&](Int block, int) {
      const Int first_row = block * group_block_rows;
      const TwoOfFour rows =
          rows_of(pattern, first_row, std::min(group_block_rows, pattern.rows - first_row));
      for (Int first = 0; first < rows.entries_per_row(); first += group_tile_entries) {
        order_tile(rows, first, &counts[block * pattern.columns + 2 * first],
                   &places[first_row * rows.entries_per_row() + rows.rows * first]);
      }
    });
  }

  /// For the entries from the `first` of each row on.
  static void order_tile(const TwoOfFour& rows, Int first, std::uint8_t* tile_counts,
                         std::uint16_t* tile_places) {
    const Int entries = std::min(group_tile_entries, rows.entries_per_row() - first);
    std::array<std::array<std::uint16_t, group_block_rows>, group_tile_columns> lists{};
    std::array<Int, group_tile_columns> lengths{};
    for (Int i = 0; i < rows.rows; ++i) {
      for (Int k = 0; k < entries; ++k) {
        const Int column = rows.column_of(i, first + k) - 2 * first;
        lists[column][lengths[column]++] = static_cast<std::uint16_t>(i * group_tile_entries + k);
      }
    }
    for (Int column = 0; column < 2 * entries; ++column) {
      tile_counts[column] = static_cast<std::uint8_t>(lengths[column]);
      tile_places = std::copy_n(lists[column].begin(), lengths[column], tile_places);
    }
  }

  HostBuffer<std::uint8_t> counts;
  HostBuffer<std::uint16_t> places;
};

/// How one product is cut up, and each thread's memory for a strip and a block.
class GroupPanels {
 public:
  /// Strips are cut from `rows`, which meet `depth` rows of `columns` dense ones.
  GroupPanels(GroupResult result, DType dtype, Int rows, Int depth, Int columns)
      : result_(result),
        dtype_(dtype),
        lanes_(register_budget(dtype).lanes),
        columns_(columns),
        threads_(threads_for(rows * depth / 2 * ceil_div(columns, lanes_))) {
    const Int vector_bytes = lanes_ * element_size(dtype);
    const bool has_room =
        3 * group_block_rows * most_group_vectors * vector_bytes <= 2 * cache_sizes().level1;
    const Int vectors = ceil_div(columns, lanes_);
    const Int even_share = ceil_div(
        vectors, ceil_div(vectors, has_room ? most_group_vectors : most_group_vectors / 2));
    width_ = group_loop(result, dtype, even_share).vectors * lanes_;
    const Int pitch = width_ * element_size(dtype);
    Int strips = ceil_div(rows * pitch, cache_sizes().level2 / 2);
    // Dots add up panel by panel, so just their strips can be shared out.
    const Int tasks = result == GroupResult::Dots ? strips : strips * panels();
    if (tasks % threads_ != 0 && tasks < Int{8} * threads_) strips = round_up(strips, threads_);
    strip_rows_ = round_up(ceil_div(rows, strips), group_tile_columns);
    strips_ = ceil_div(rows, strip_rows_);
    strip_bytes_ = strip_rows_ * pitch;
    own_bytes_ = strip_bytes_ + group_block_rows * pitch;
    memory_ = HostBuffer<char>(threads_ * own_bytes_);
  }

  int threads() const { return threads_; }
  Int panels() const { return ceil_div(columns_, width_); }
  Int strips() const { return strips_; }
  Int first_row(Int strip) const { return strip * strip_rows_; }
  Matrix strip_of(const Matrix& x, Int strip, Int panel) const {
    return x.block(first_row(strip), panel * width_, strip_rows_, width_);
  }
  Matrix block_of(const Matrix& x, Int row, Int panel) const {
    return x.block(row, panel * width_, group_block_rows, width_);
  }

  /// The loop for a panel, and a thread's memory in rows of its width.
  struct Work {
    GroupLoop loop;
    Panel strip;
    Panel block;
  };
  Work work(Int panel, int thread) const {
    const GroupLoop loop =
        group_loop(result_, dtype_, ceil_div(std::min(width_, columns_ - panel * width_), lanes_));
    const Int pitch = loop.vectors * lanes_ * element_size(dtype_);
    char* own = memory_.data() + thread * own_bytes_;
    return {loop, {own, pitch}, {own + strip_bytes_, pitch}};
  }

 private:
  GroupResult result_;
  DType dtype_;
  Int lanes_;
  Int columns_;
  int threads_;
  Int width_;
  Int strip_rows_;
  Int strips_;
  Int strip_bytes_;
  Int own_bytes_;
  HostBuffer<char> memory_;
};

/// The part of a matrix of `rows` by `columns` from (`row`, `column`) on, with values of `size`
/// bytes.
GroupStrip strip_at(const TwoOfFour& pattern, const void* values, Int size, Int row, Int column,
                    Int rows, Int columns) {
  const auto bytes = [](const void* data) { return static_cast<char*>(const_cast<void*>(data)); };
  const Int pitch = pattern.entries_per_row() * size;
  return {.rows = rows,
          .groups = columns / 4,
          .values = {bytes(values) + row * pitch + column / 2 * size, pitch},
          .positions = {bytes(pattern.positions) + row * pattern.pitch() + column / 8,
                        pattern.pitch()}};
}

void multiply_group_panels(const TwoOfFourProduct& product) {
  const TwoOfFour& pattern = product.pattern;
  const Matrix x = Matrix::of(product.x);
  const Matrix y = Matrix::of(product.y);
  const ColumnOrder* order =
      product.transposed ? &pattern.plans->get<ColumnOrder>(0, [&] { return ColumnOrder(pattern); })
                         : nullptr;
  const GroupPanels cut(product.transposed ? GroupResult::TransposedSums : GroupResult::Sums,
                        product.x.dtype, y.rows, x.rows, x.columns);
  parallel_for(cut.threads(), cut.panels() * cut.strips(), [&](Int task, int thread) {
    const Int panel = task / cut.strips();
    const Int first = cut.first_row(task % cut.strips());
    const Matrix part = cut.strip_of(y, task % cut.strips(), panel);
    const GroupPanels::Work work = cut.work(panel, thread);
    for (Int inner = 0; inner < x.rows; inner += group_block_rows) {
      const Matrix block = cut.block_of(x, inner, panel);
      pack(block, work.block);
      GroupStrip strip =
          order == nullptr
              ? strip_at(pattern, product.values, x.size, first, inner, part.rows, block.rows)
              : strip_at(pattern, product.values, x.size, inner, first, block.rows, part.rows);
      if (order != nullptr) {
        strip.counts = &order->counts[inner / group_block_rows * pattern.columns + first];
        strip.places = &order->places[inner * pattern.entries_per_row() + block.rows * first / 2];
      }
      strip.block = work.block.data;
      strip.own = work.strip.data;
      strip.accumulate = inner > 0;
      work.loop.run(strip);
    }
    store_with_epilogue(product, work.strip.data, work.strip.pitch / x.size, first, part);
  });
}

void multiply_single_columns(const TwoOfFourProduct& product, GroupVectorLoop loop) {
  const TwoOfFour& pattern = product.pattern;
  const Matrix x = Matrix::of(product.x);
  const Matrix y = Matrix::of(product.y);
  const Int pitch = round_up(x.rows, 2 * register_budget(product.x.dtype).lanes) * x.size;
  const HostBuffer<char> columns(x.columns * pitch);
  pack(x.transposed(), {columns.data(), pitch});
  constexpr Int strip_rows = 16;
  parallel_for(
      threads_for(pattern.rows * x.rows / 8 * x.columns), ceil_div(y.rows, strip_rows),
      [&](Int task, int) {
        const Int first = task * strip_rows;
        const char* values =
            static_cast<const char*>(product.values) + first * pattern.entries_per_row() * x.size;
        alignas(double) std::array<char, strip_rows * sizeof(double)> sums{};
        for (Int j = 0; j < x.columns; ++j) {
          const Matrix part = y.block(first, j, strip_rows, 1);
          loop(rows_of(pattern, first, part.rows), values, &columns[j * pitch], sums.data());
          store_with_epilogue(product, sums.data(), 1, first, part);
        }
      });
}

}  // namespace

bool CpuBackend::supports(const TwoOfFourProblem& problem) {
  using enum TwoOfFourKernel;
  const auto& [kernel, pattern, dtype] = problem;
  if (dtype == int8) return kernel == Spmm && byte_loops().multiply != nullptr;
  return kernel == Sddmm || (kernel == Spmm ? pattern.columns : pattern.rows) <= deepest_group_sum;
}

void CpuBackend::two_of_four_spmm(const TwoOfFourProduct& product) {
  const auto& [pattern, values, transposed, x, y, alpha, bias] = product;
  if (x.dtype == int8) return multiply_bytes(product);
  if (is_half(x.dtype)) {
    Widening wide;
    two_of_four_spmm(
        {pattern, wide.input(values, x.dtype, pattern.rows * pattern.entries_per_row()), transposed,
         wide.input(x), wide.output(y), wide.input(alpha, y.dtype, y.shape[0]),
         wide.input(bias, y.dtype, y.shape[0])});
    wide.finish();
  } else if (const GroupVectorLoop loop = group_vector_loop(x.dtype);
             loop != nullptr && !transposed && x.shape[1] <= most_single_columns) {
    multiply_single_columns(product, loop);
  } else {
    multiply_group_panels(product);
  }
}

void CpuBackend::two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v,
                                   const View& out) {
  if (is_half(u.dtype)) {
    through_float32([&](Widening& wide) {
      two_of_four_sddmm(pattern, wide.input(u), wide.input(v), wide.output(out));
    });
    return;
  }
  const GroupPanels cut(GroupResult::Dots, u.dtype, pattern.rows, pattern.columns, u.shape[1]);
  parallel_for(cut.threads(), cut.strips(), [&](Int task, int thread) {
    for (Int panel = 0; panel < cut.panels(); ++panel) {
      const Matrix own = cut.strip_of(Matrix::of(u), task, panel);
      const GroupPanels::Work work = cut.work(panel, thread);
      pack(own, work.strip);
      for (Int inner = 0; inner < pattern.columns; inner += group_block_rows) {
        const Matrix block = cut.block_of(Matrix::of(v), inner, panel);
        pack(block, work.block);
        GroupStrip strip =
            strip_at(pattern, out.data, own.size, cut.first_row(task), inner, own.rows, block.rows);
        strip.block = work.block.data;
        strip.own = work.strip.data;
        strip.accumulate = panel > 0;
        work.loop.run(strip);
      }
    }
  });
}

}  // namespace sievegrad::detail::tuned
