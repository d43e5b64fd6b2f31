// Sparse x sparse, a row at a time (Gustavson, 1978). Each thread has a table as wide as the
// result.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_types.h>

#include <bit>
#include <numeric>

#include "cpu_backend.h"
#include "parallel.h"

namespace sievegrad::detail::tuned {
namespace {

using ColumnIndex = std::int32_t;

/// `count` indices of `dtype` as `T`, which are converted into `room` if they must be.
template <class T>
const T* indices_as(const void* indices, DType dtype, Int count, HostBuffer<T>& room) {
  if (dtype == dtype_of<T> || count == 0) return static_cast<const T*>(indices);
  room = HostBuffer<T>(count);
  cpu_backend().copy({const_cast<void*>(indices), dtype, count, 1},
                     {room.data(), dtype_of<T>, count, 1});
  return room.data();
}

/// Rows with int64 offsets and int32 columns, so that each loop is built once.
struct Operand {
  explicit Operand(const CompressedRows& pattern)
      : rows(pattern.rows),
        offsets(indices_as(pattern.offsets, pattern.index_dtype, rows + 1, own_offsets)),
        columns(indices_as(pattern.indices, pattern.index_dtype, pattern.stored, own_columns)) {}

  Int stored() const { return offsets[rows]; }
  Int length(Int row) const { return offsets[row + 1] - offsets[row]; }

  Int rows;
  HostBuffer<Int> own_offsets;
  HostBuffer<ColumnIndex> own_columns;
  const Int* offsets;
  const ColumnIndex* columns;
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

/// The rows of one task, which takes them in order.
constexpr Int strip_rows = 256;

/// Calls `body(row, scratch)` for each row, with one `make()` for each thread.
template <class Make, class Body>
void for_each_row(int threads, Int rows, const Make& make, const Body& body) {
  std::vector<decltype(make())> scratch;
  scratch.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) scratch.push_back(make());
  parallel_for(threads, ceil_div(rows, strip_rows), [&](Int task, int thread) {
    for (Int row = task * strip_rows; row < std::min(rows, (task + 1) * strip_rows); ++row) {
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

  void insert(ColumnIndex column) {
    low_[column >> 6] |= Word{1} << (column & 63);
    middle_[column >> 12] |= Word{1} << (column >> 6 & 63);
    high_[column >> 18] |= Word{1} << (column >> 12 & 63);
  }

  /// Leaves the set empty.
  void drain(ColumnIndex* out) {
    for (Int top = 0; top < std::ssize(high_); ++top) {
      take(high_, top, [&](Int middle) {
        take(middle_, middle, [&](Int low) {
          take(low_, low, [&](Int column) { *out++ = static_cast<ColumnIndex>(column); });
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

/// An entry of the result takes a column, a value, and the value's gradient.
constexpr Int bytes_per_entry = 12;

/// A row of a b is at least as long as the longest row of b that adds to it. That bound refuses
/// most products that are too large for memory without counting their entries. Returns the count
/// of multiplications.
Int checked_term_count(const Operand& a, const Operand& b) {
  Int total = 0;
  Int terms = 0;
  for (Int row = 0; row < a.rows; ++row) {
    Int longest = 0;
    for (Int k = a.offsets[row]; k < a.offsets[row + 1]; ++k) {
      longest = std::max(longest, b.length(a.columns[k]));
      terms += b.length(a.columns[k]);
    }
    total += longest;
  }
  check_result_fits(total, bytes_per_entry);
  return terms;
}

/// Refuses a product that is too large for memory, sooner than listing its entries would.
void check_by_counting(const Operand& a, const Operand& b, Int width, int threads) {
  std::atomic<Int> total = 0;
  struct Tally {
    std::vector<ColumnIndex> last_row;
    Int unreported = 0;
  };
  const auto make = [&] { return Tally{std::vector<ColumnIndex>(width, -1)}; };
  for_each_row(threads, a.rows, make, [&](Int row, Tally& tally) {
    Int count = 0;
    ColumnIndex* last_row = tally.last_row.data();
    for_each_term(a, b, row, [&, mark = static_cast<ColumnIndex>(row)](Int, Int first, Int last) {
      for (Int kb = first; kb < last; ++kb) {
        count += std::exchange(last_row[b.columns[kb]], mark) != mark ? 1 : 0;
      }
    });
    tally.unreported += count;
    if (tally.unreported < grain) return;
    check_result_fits(total += std::exchange(tally.unreported, 0), bytes_per_entry);
  });
}

/// The sorted columns of each strip of rows, and each row's count. Each insertion into the set
/// waits for the last, so repeated columns are first dropped without a branch.
std::vector<HostBuffer<ColumnIndex>> list_strips(const Operand& a, const Operand& b, Int width,
                                                 int threads, Int* counts) {
  struct Scratch {
    ColumnSet set;
    std::vector<ColumnIndex> last_row;
    HostBuffer<ColumnIndex> distinct;
    std::vector<ColumnIndex> listed{};  ///< Those of the strip so far.
  };
  const auto make = [&] {
    return Scratch{ColumnSet(width), std::vector<ColumnIndex>(width, -1),
                   HostBuffer<ColumnIndex>(width + 1)};
  };
  std::vector<HostBuffer<ColumnIndex>> strips(ceil_div(a.rows, strip_rows));
  for_each_row(threads, a.rows, make, [&](Int row, Scratch& scratch) {
    ColumnIndex* last_row = scratch.last_row.data();
    ColumnIndex* const begin = scratch.distinct.data();
    ColumnIndex* end = begin;
    for_each_term(a, b, row, [&, mark = static_cast<ColumnIndex>(row)](Int, Int first, Int last) {
      for (Int kb = first; kb < last; ++kb) {
        const ColumnIndex column = b.columns[kb];
        *end = column;
        end += std::exchange(last_row[column], mark) != mark ? 1 : 0;
      }
    });
    counts[row] = end - begin;
    for (const ColumnIndex* at = begin; at < end; ++at) scratch.set.insert(*at);
    if (end > begin) scratch.set.drain(begin);
    scratch.listed.insert(scratch.listed.end(), begin, end);
    if ((row + 1) % strip_rows != 0 && row + 1 != a.rows) return;
    auto& strip = strips[row / strip_rows] = HostBuffer<ColumnIndex>(std::ssize(scratch.listed));
    std::ranges::copy(scratch.listed, strip.data());
    scratch.listed.clear();
  });
  return strips;
}

template <class T>
class SpgemmValues {
 public:
  explicit SpgemmValues(const SpgemmPatterns& patterns)
      : a_(patterns.a),
        b_(patterns.b),
        c_(patterns.c),
        width_(patterns.c.columns),
        threads_(threads_for(a_.stored() + c_.stored())) {}

  void product(const T* a, const T* b, T* c) const {
    using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    const auto make = [&] { return std::vector<Total>(width_); };
    for_each_row(threads_, a_.rows, make, [&](Int row, std::vector<Total>& table) {
      Total* sums = table.data();
      const auto add = [&](Int ka, Int first, Int last) {
        const Total factor = widen(a[ka]);
        for (Int kb = first; kb < last; ++kb) sums[b_.columns[kb]] += factor * widen(b[kb]);
      };
      for_each_term(a_, b_, row, add, b, sizeof(T));
      for (Int k = c_.offsets[row]; k < c_.offsets[row + 1]; ++k) {
        c[k] = narrow<T>(std::exchange(sums[c_.columns[k]], 0));
      }
    });
  }

  void left(const T* b, const T* c, T* a) const {
    with_rows_of_c(threads_, c, b, sizeof(T),
                   [&](const Computed<T>* c_row, Int ka, Int first, Int last) {
                     double total = 0;
                     for (Int kb = first; kb < last; ++kb)
                       total += double{widen(b[kb])} * c_row[b_.columns[kb]];
                     a[ka] = narrow<T>(total);
                   });
  }

  /// Serial, since every row of a adds to the same totals.
  void right(const T* a, const T* c, T* b) const {
    const HostBuffer<double> sums(b_.stored());
    std::fill(sums.begin(), sums.end(), 0);
    const auto add = [&](const Computed<T>* c_row, Int ka, Int first, Int last) {
      for (Int kb = first; kb < last; ++kb)
        sums[kb] += double{widen(a[ka])} * c_row[b_.columns[kb]];
    };
    with_rows_of_c(1, c, sums.data(), sizeof(double), add);
    for (Int k = 0; k < sums.size(); ++k) b[k] = narrow<T>(sums[k]);
  }

 private:
  /// `for_each_term`, with c's row spread out by column.
  template <class Visit>
  void with_rows_of_c(int threads, const T* c, const void* ahead, Int size,
                      const Visit& visit) const {
    const auto make = [&] { return HostBuffer<Computed<T>>(width_); };
    for_each_row(threads, a_.rows, make, [&](Int row, const HostBuffer<Computed<T>>& table) {
      for (Int k = c_.offsets[row]; k < c_.offsets[row + 1]; ++k)
        table[c_.columns[k]] = widen(c[k]);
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

void CpuBackend::spgemm_pattern(const CompressedRows& left, const CompressedRows& right,
                                const View& offsets, const IndexAllocator& make_indices) {
  const Operand a(left);
  const Operand b(right);
  const int threads = threads_for(8 * a.stored());
  // Up to this many entries are listed in about a second, so counting them first would save little.
  constexpr Int most_uncounted = Int{1} << 27;
  if (checked_term_count(a, b) > most_uncounted) check_by_counting(a, b, right.columns, threads);
  Int* starts = offsets.as<Int>();
  starts[0] = 0;
  const auto strips = list_strips(a, b, right.columns, threads, starts + 1);
  std::partial_sum(starts, starts + a.rows + 1, starts);
  auto* indices = static_cast<ColumnIndex*>(make_indices(starts[a.rows]));
  parallel_for(threads, std::ssize(strips), [&](Int strip, int) {
    std::copy_n(strips[strip].data(), strips[strip].size(), indices + starts[strip * strip_rows]);
  });
}

void CpuBackend::spgemm_values(Factor wanted, const SpgemmPatterns& patterns, const void* first,
                               const void* second, const View& out) {
  const auto run = [&]<class T>(void (SpgemmValues<T>::*kernel)(const T*, const T*, T*) const) {
    (SpgemmValues<T>(patterns).*kernel)(static_cast<const T*>(first), static_cast<const T*>(second),
                                        out.as<T>());
  };
  if (out.dtype == int64) return run(&SpgemmValues<Int>::product);
  with_floating_type(out.dtype, [&]<class T>(T) {
    run(wanted == Factor::Left    ? &SpgemmValues<T>::left
        : wanted == Factor::Right ? &SpgemmValues<T>::right
                                  : &SpgemmValues<T>::product);
  });
}

}  // namespace sievegrad::detail::tuned
