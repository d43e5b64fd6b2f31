// A dense row is one short vector here, of the compiler's own type: unlike Highway's, it has the
// same count of lanes on every target.

#include "narrow_loops.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/narrow_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T, int Width>
struct NarrowRows {
  using Row [[gnu::vector_size(Width * sizeof(T)), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;

  HWY_INLINE explicit NarrowRows(const NarrowJob& job)
      : offsets(static_cast<const std::int32_t*>(job.offsets)),
        indices(static_cast<const std::int32_t*>(job.indices)),
        values(static_cast<T*>(job.values)),
        by_row(static_cast<Row*>(job.by_row)),
        by_column(static_cast<Row*>(job.by_column)) {}

  const std::int32_t* offsets;
  const std::int32_t* indices;
  T* values;
  Row* by_row;
  Row* by_column;
};

/// `row_of(j)` points to a dense row, and `store(i, sums)` takes a row of the result.
template <class T, int Width, class RowOf, class Store>
HWY_INLINE void pull_rows(const NarrowJob& job, Int row, Int end_row, const RowOf& row_of,
                          const Store& store) {
  using Row = typename NarrowRows<T, Width>::Row;
  const NarrowRows<T, Width> a(job);
  const auto* bias = static_cast<const T*>(job.bias);
  for (Int k = a.offsets[row]; row < end_row; ++row) {
    const Int end = a.offsets[row + 1];
    Row even = Row{} + (bias == nullptr ? T(0) : bias[row]);
    Row odd{};
    const auto add = [&](Int entry, Row& sums) HWY_ATTR {
      sums += *reinterpret_cast<const Row*>(row_of(a.indices[entry])) * a.values[entry];
    };
    for (; k + 2 <= end; k += 2) {
      add(k, even);
      add(k + 1, odd);
    }
    if (k < end) add(k, even);
    k = end;
    even += odd;
    store(row, even);
  }
}

template <class T, int Width>
void pull(const NarrowJob& job, Int row, Int end_row) {
  using Row = typename NarrowRows<T, Width>::Row;
  const auto* x = static_cast<const T*>(job.by_column);
  auto* y = static_cast<Row*>(job.by_row);
  pull_rows<T, Width>(
      job, row, end_row, [=](Int j) HWY_ATTR { return x + j * Width; },
      [=](Int i, const Row& sums) HWY_ATTR { y[i] = sums; });
}

/// A vector reaches into the next row. What it reads there is dropped, and what it writes there is
/// overwritten next, so only the last rows need care.
template <class T, int Width>
void pull_unpadded(const NarrowJob& job, Int row, Int end_row) {
  using Row = typename NarrowRows<T, Width>::Row;
  const Int width = job.width;
  const Int last = job.columns - 1;
  const auto* x = static_cast<const T*>(job.by_column);
  auto* y = static_cast<T*>(job.by_row);
  T spare[Width]{};
  std::copy_n(x + last * width, width, spare);
  T last_sums[Width];
  pull_rows<T, Width>(
      job, row, end_row, [&](Int j) HWY_ATTR { return j == last ? spare : x + j * width; },
      [&](Int i, const Row& sums) HWY_ATTR {
        *reinterpret_cast<Row*>(i + 1 == end_row ? last_sums : y + i * width) = sums;
      });
  if (row < end_row) std::copy_n(last_sums, width, y + (end_row - 1) * width);
}

template <class T, int Width>
void push(const NarrowJob& job, Int row, Int end_row) {
  using Row = typename NarrowRows<T, Width>::Row;
  const auto [offsets, indices, values, x, y] = NarrowRows<T, Width>(job);
  for (Int k = offsets[row]; row < end_row; ++row) {
    const Row factors = x[row];
    for (const Int end = offsets[row + 1]; k < end; ++k) y[indices[k]] += factors * values[k];
  }
}

/// Sums each `Width` neighbours by halves, in loops that the compiler vectorises.
template <class T, int Width>
HWY_INLINE void sum_neighbours(const T* HWY_RESTRICT terms, Int count, T* HWY_RESTRICT out) {
  for (Int i = 0; i < count; ++i) {
    const T* own = terms + i * Width;
    if constexpr (Width == 2) out[i] = own[0] + own[1];
    if constexpr (Width == 4) out[i] = (own[0] + own[1]) + (own[2] + own[3]);
    if constexpr (Width == 8) {
      out[i] = ((own[0] + own[1]) + (own[2] + own[3])) + ((own[4] + own[5]) + (own[6] + own[7]));
    }
  }
}

/// The products of many entries are formed first, so that their lanes are summed side by side.
template <class T, int Width>
void dots(const NarrowJob& job, Int row, Int end_row) {
  using Row = typename NarrowRows<T, Width>::Row;
  constexpr Int held = 256;
  const auto [offsets, indices, out, u, v] = NarrowRows<T, Width>(job);
  HWY_ALIGN T products[held * Width];
  for (Int first = offsets[row], last = offsets[end_row]; first < last; first += held) {
    const Int stop = std::min(first + held, last);
    for (Int k = first; k < stop;) {
      while (offsets[row + 1] <= k) ++row;
      const Row own = u[row];
      for (const Int end = std::min<Int>(offsets[row + 1], stop); k < end; ++k) {
        reinterpret_cast<Row*>(products)[k - first] = own * v[indices[k]];
      }
    }
    sum_neighbours<T, Width>(products, stop - first, out + first);
  }
}

template <class T, int Width = widest_narrow_product>
NarrowLoop with_width(NarrowStep step, Int width) {
  if constexpr (Width > 2) {
    if (width < Width) return with_width<T, Width / 2>(step, width);
  }
  if (step == NarrowStep::Pull) return pull<T, Width>;
  if (step == NarrowStep::PullUnpadded) return pull_unpadded<T, Width>;
  return step == NarrowStep::Push ? push<T, Width> : dots<T, Width>;
}

NarrowLoop find_narrow(NarrowStep step, DType dtype, Int width) {
  return dtype == float32 ? with_width<float>(step, width) : with_width<double>(step, width);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

NarrowLoop narrow_loop(NarrowStep step, DType dtype, Int width) {
  return SIEVEGRAD_CHOSEN(find_narrow)(step, dtype, width);
}

}  // namespace sievegrad::detail::tuned
#endif
