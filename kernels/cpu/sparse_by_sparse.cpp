// Sparse x sparse, a row at a time (Gustavson, 1978). Each thread has a table as wide as the
// result.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>

#include <bit>
#include <numeric>

#include "fused_kernels.h"
#include "parallel.h"

namespace sievegrad::detail::fused::on_cpu {
namespace {

using namespace tuned;
using Column = std::int32_t;

/// Rows with int64 offsets and int32 columns, so that each loop is built once.
struct Operand {
  explicit Operand(const Structure& structure)
      : rows(structure.rows),
        held{compute::cast(structure.offsets, int64), compute::cast(structure.indices, int32)},
        offsets(held.offsets.view().as<Int>()),
        columns(held.indices.view().as<Column>()) {}

  Int stored() const { return offsets[rows]; }
  Int length(Int row) const { return offsets[row + 1] - offsets[row]; }

  Int rows;
  Rows held;
  const Int* offsets;
  const Column* columns;
};

/// Calls `visit(ka, first, last)` for each entry of a's row, with the entries of the row of b that
/// it multiplies. Those rows lie anywhere, so they are fetched ahead.
template <class Visit>
void for_each_term(const Operand& a, const Operand& b, Int row, const Visit& visit,
                   const void* b_values = nullptr, Int value_size = 0) {
  constexpr Int ahead = 8;
  const Int safe = a.stored() - 2 * ahead;
  for (Int ka = a.offsets[row], end = a.offsets[row + 1]; ka < end; ++ka) {
    if (ka < safe) {
      __builtin_prefetch(b.offsets + a.columns[ka + 2 * ahead]);
      const Int next = b.offsets[a.columns[ka + ahead]];
      __builtin_prefetch(b.columns + next);
      __builtin_prefetch(static_cast<const char*>(b_values) + next * value_size);
    }
    visit(ka, b.offsets[a.columns[ka]], b.offsets[a.columns[ka] + 1]);
  }
}

/// Calls `body(row, scratch)` for each row, with one `make()` for each thread.
template <class Make, class Body>
void for_each_row(int threads, Int rows, const Make& make, const Body& body) {
  constexpr Int strip = 256;
  std::vector<decltype(make())> scratch;
  scratch.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) scratch.push_back(make());
  parallel_for(threads, ceil_div(rows, strip), [&](Int task, int thread) {
    for (Int row = task * strip; row < std::min(rows, (task + 1) * strip); ++row) {
      body(row, scratch[thread]);
    }
  });
}

/// A set of columns that gives them back in order without sorting: a bit for each, under two levels
/// of bits that mark the words in use.
class ColumnSet {
 public:
  explicit ColumnSet(Int columns)
      : low_(ceil_div(columns, 64)),
        middle_(ceil_div(std::ssize(low_), 64)),
        high_(ceil_div(std::ssize(middle_), 64)) {}

  void insert(Column column) {
    low_[column >> 6] |= Word{1} << (column & 63);
    middle_[column >> 12] |= Word{1} << (column >> 6 & 63);
    high_[column >> 18] |= Word{1} << (column >> 12 & 63);
  }

  /// Leaves the set empty.
  void drain(Column* out) {
    for (Int top = 0; top < std::ssize(high_); ++top) {
      take(high_, top, [&](Int middle) {
        take(middle_, middle, [&](Int low) {
          take(low_, low, [&](Int column) { *out++ = static_cast<Column>(column); });
        });
      });
    }
  }

 private:
  using Word = std::uint64_t;

  template <class Visit>
  static void take(std::vector<Word>& words, Int at, const Visit& visit) {
    for (Word bits = std::exchange(words[at], 0); bits != 0; bits &= bits - 1) {
      visit(at * 64 + std::countr_zero(bits));
    }
  }

  std::vector<Word> low_;
  std::vector<Word> middle_;
  std::vector<Word> high_;
};

/// A column, a value, and the value's gradient.
constexpr Int bytes_per_entry = 12;

/// A row is at least as long as its longest term, which refuses most hopeless products at once.
void check_lower_bound(const Operand& a, const Operand& b) {
  Int total = 0;
  for (Int row = 0; row < a.rows; ++row) {
    Int longest = 0;
    for (Int k = a.offsets[row]; k < a.offsets[row + 1]; ++k) {
      longest = std::max(longest, b.length(a.columns[k]));
    }
    total += longest;
  }
  check_result_fits(total, bytes_per_entry);
}

void count_rows(const Operand& a, const Operand& b, Int width, int threads, Int* counts) {
  std::atomic<Int> total = 0;
  struct Tally {
    std::vector<Column> last_row;
    Int unreported = 0;
  };
  const auto make = [&] { return Tally{std::vector<Column>(width, -1)}; };
  for_each_row(threads, a.rows, make, [&](Int row, Tally& tally) {
    Int count = 0;
    Column* last_row = tally.last_row.data();
    for_each_term(a, b, row, [&, mark = static_cast<Column>(row)](Int, Int first, Int last) {
      for (Int kb = first; kb < last; ++kb) {
        count += std::exchange(last_row[b.columns[kb]], mark) != mark ? 1 : 0;
      }
    });
    counts[row] = count;
    tally.unreported += count;
    if (tally.unreported < grain) return;
    check_result_fits(total += std::exchange(tally.unreported, 0), bytes_per_entry);
  });
}

template <class T>
class Contraction {
 public:
  Contraction(const Structure& a, const Structure& b, const Structure& c)
      : a_(a), b_(b), c_(c), width_(c.columns), threads_(threads_for(a_.stored() + c_.stored())) {}

  void product(const T* a, const T* b, T* c) const {
    using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    const auto make = [&] { return std::vector<Total>(width_); };
    for_each_row(threads_, a_.rows, make, [&](Int row, std::vector<Total>& table) {
      Total* sums = table.data();
      const auto add = [&](Int ka, Int first, Int last) {
        const Total factor = a[ka];
        for (Int kb = first; kb < last; ++kb) sums[b_.columns[kb]] += factor * b[kb];
      };
      for_each_term(a_, b_, row, add, b, sizeof(T));
      for (Int k = c_.offsets[row]; k < c_.offsets[row + 1]; ++k) {
        c[k] = static_cast<T>(std::exchange(sums[c_.columns[k]], 0));
      }
    });
  }

  void left(const T* b, const T* c, T* a) const {
    with_rows_of_c(threads_, c, b, sizeof(T), [&](const T* c_row, Int ka, Int first, Int last) {
      double total = 0;
      for (Int kb = first; kb < last; ++kb) total += double{b[kb]} * c_row[b_.columns[kb]];
      a[ka] = static_cast<T>(total);
    });
  }

  /// Serial, since every row of a adds to the same totals.
  void right(const T* a, const T* c, T* b) const {
    const HostBuffer<double> sums(b_.stored());
    std::fill(sums.begin(), sums.end(), 0);
    const auto add = [&](const T* c_row, Int ka, Int first, Int last) {
      for (Int kb = first; kb < last; ++kb) sums[kb] += double{a[ka]} * c_row[b_.columns[kb]];
    };
    with_rows_of_c(1, c, sums.data(), sizeof(double), add);
    std::copy(sums.begin(), sums.end(), b);
  }

 private:
  /// `for_each_term`, with c's row spread out by column.
  template <class Visit>
  void with_rows_of_c(int threads, const T* c, const void* ahead, Int size,
                      const Visit& visit) const {
    const auto make = [&] { return HostBuffer<T>(width_); };
    for_each_row(threads, a_.rows, make, [&](Int row, const HostBuffer<T>& table) {
      for (Int k = c_.offsets[row]; k < c_.offsets[row + 1]; ++k) table[c_.columns[k]] = c[k];
      const auto term = [&](Int ka, Int first, Int last) { visit(table.data(), ka, first, last); };
      for_each_term(a_, b_, row, term, ahead, size);
    });
  }

  Operand a_;
  Operand b_;
  Operand c_;
  Int width_;
  int threads_;
};

}  // namespace

Rows product_rows(const Structure& left, const Structure& right) {
  const Operand a(left);
  const Operand b(right);
  check_lower_bound(a, b);
  const Array offsets = compute::zeros(a.rows + 1, int64, cpu);
  Int* starts = offsets.view().as<Int>();
  const int threads = threads_for(8 * a.stored());
  count_rows(a, b, right.columns, threads, starts + 1);
  std::partial_sum(starts, starts + a.rows + 1, starts);

  const Array indices = compute::empty(starts[a.rows], int32, cpu);
  const auto make = [&] { return ColumnSet(right.columns); };
  for_each_row(threads, a.rows, make, [&](Int row, ColumnSet& set) {
    if (starts[row] == starts[row + 1]) return;
    for_each_term(a, b, row, [&](Int, Int first, Int last) {
      for (Int kb = first; kb < last; ++kb) set.insert(b.columns[kb]);
    });
    set.drain(indices.view().as<Column>() + starts[row]);
  });
  return {offsets, indices};
}

Array contract(Factor wanted, const Structure& a, const Structure& b, const Structure& c,
               const Array& first, const Array& second) {
  const Structure& target = wanted == Factor::Left ? a : wanted == Factor::Right ? b : c;
  Array out = compute::empty(target.indices.shape(), first.dtype(), cpu);
  const Array x = compute::contiguous(first);
  const Array y = compute::contiguous(second);
  const auto run = [&]<class T>(T) {
    using Kernels = Contraction<T>;
    const auto kernel = wanted == Factor::Left    ? &Kernels::left
                        : wanted == Factor::Right ? &Kernels::right
                                                  : &Kernels::product;
    (Kernels(a, b, c).*kernel)(x.view().as<T>(), y.view().as<T>(), out.view().as<T>());
  };
  if (out.dtype() == int64) {
    Contraction<Int>(a, b, c).product(x.view().as<Int>(), y.view().as<Int>(), out.view().as<Int>());
  } else {
    out.dtype() == float32 ? run(float{}) : run(double{});
  }
  return out;
}

}  // namespace sievegrad::detail::fused::on_cpu
