#include <sievegrad/kernels/detail/host_types.h>

#include <cstring>

#include "cpu_backend.h"
#include "matrix.h"
#include "parallel.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

/// Calls `body(outer, begin, end)` on ranges of the middle dimension of [outer, n, inner].
template <class Body>
void for_each_stretch(const Shape& shape, Int cost, const Body& body) {
  const Int n = shape[1];
  parallel_ranges(shape[0] * n, cost, [&](Int begin, Int end) {
    for (Int outer = begin / n; outer * n < end; ++outer) {
      body(outer, std::max<Int>(begin - outer * n, 0), std::min(end - outer * n, n));
    }
  });
}

/// `Size` is Int, or a constant so that each move is one instruction.
template <bool Gathers, class Index, class Size>
void move_slices(const char* in, const Index* index, Int begin, Int end, Size size, bool prefetches,
                 char* out) {
  constexpr Int ahead = 64;
  const Int prefetch_below = prefetches ? end - ahead : 0;
#pragma GCC unroll 4
  for (Int i = begin; i < end; ++i) {
    if (i < prefetch_below) {
      // The hardware follows a longer slice by itself.
      prefetch((Gathers ? in : out) + std::max<Int>(index[i + ahead], 0) * size,
               std::min<Int>(size, 8 * cache_line));
    }
    const Int other = index[i];
    if (other >= 0) [[likely]] {
      std::memcpy(out + (Gathers ? i : other) * size, in + (Gathers ? other : i) * size, size);
    } else if (Gathers) {
      std::memset(out + i * size, 0, size);
    }
  }
}

template <bool Gathers>
void move(const View& in, const View& index, const View& out) {
  const Int size = in.shape[2] * element_size(in.dtype);
  const bool prefetches = (Gathers ? in : out).shape[1] * size > 8 * cache_sizes().level2;
  for_each_stretch((Gathers ? out : in).shape, 4 + in.shape[2], [&](Int outer, Int begin, Int end) {
    with_index_type(index.dtype, [&]<class Index>(Index) {
      const auto run = [&](auto bytes) {
        move_slices<Gathers>(in.as<char>() + outer * in.shape[1] * size, index.as<Index>(), begin,
                             end, bytes, prefetches, out.as<char>() + outer * out.shape[1] * size);
      };
      if (size > 8 || 8 % size != 0) return run(size);
      with_word_of_size(size, [&](auto word) { run(std::integral_constant<Int, sizeof word>()); });
    });
  });
}

constexpr Int summed_columns = 128;
constexpr Int serial_terms = 256;

template <class Total, class T>
Total sum_serially(const T* in, Int stride, const Int* order, Int count) {
  Total total = 0;
  for (Int k = 0; k < count; ++k) total += static_cast<Total>(+widen(in[order[k] * stride]));
  return total;
}

/// The slices that sums are taken of.
template <class T>
struct Slices {
  const T* data;
  Int stride;
  /// Terms before this one have a later term whose slice is worth fetching ahead.
  const Int* prefetch_below;

  static constexpr Int ahead = 16;
};

/// totals[j] = the sum of in[order[k] * stride + j], by halves until few terms are left.
template <class T, class Total>
void sum_slices(const Slices<T>& in, const Int* order, Int count, Int width,
                Total* __restrict totals) {
  if (count > serial_terms) {
    std::array<Total, summed_columns> rest;
    sum_slices(in, order, count / 2, width, totals);
    sum_slices(in, order + count / 2, count - count / 2, width, rest.data());
    for (Int j = 0; j < width; ++j) totals[j] += rest[j];
  } else if (width == 1) {
    totals[0] = sum_serially<Total>(in.data, in.stride, order, count);
  } else if (count == 0) {
    std::fill_n(totals, width, 0);
  } else {
    for (Int k = 0; k < count; ++k) {
      if (order + k < in.prefetch_below) {
        prefetch(in.data + order[k + in.ahead] * in.stride, width * sizeof(T));
      }
      const T* slice = in.data + order[k] * in.stride;
      const auto term = [&](Int j) { return static_cast<Total>(+widen(slice[j])); };
      if (k == 0) {
#pragma GCC unroll 4
        for (Int j = 0; j < width; ++j) totals[j] = Total{0} + term(j);
      } else {
#pragma GCC unroll 4
        for (Int j = 0; j < width; ++j) totals[j] += term(j);
      }
    }
  }
}

template <class T>
void sum_segments(const T* in, Int inner, const Int* offsets, const Int* order, Int count,
                  bool prefetches, T* out) {
  using Total = math::Wrapping<Computed<T>>;
  const Int* prefetch_below =
      order + (prefetches ? std::max<Int>(offsets[count] - Slices<T>::ahead, 0) : 0);
  std::array<Total, summed_columns> totals;
  for (Int s = 0; s < count; ++s) {
    const Int length = offsets[s + 1] - offsets[s];
    if (inner == 1 && length <= serial_terms) {
      out[s] = narrow<T>(sum_serially<Total>(in, 1, order + offsets[s], length));
      continue;
    }
    for (Int column = 0; column < inner; column += summed_columns) {
      const Int width = std::min(summed_columns, inner - column);
      const Slices<T> slices{in + column, inner, prefetch_below};
      T* sums = out + s * inner + column;
      if constexpr (std::is_same_v<T, Total>) {
        sum_slices(slices, order + offsets[s], length, width, sums);
      } else {
        sum_slices(slices, order + offsets[s], length, width, totals.data());
        for (Int j = 0; j < width; ++j) sums[j] = narrow<T>(totals[j]);
      }
    }
  }
}

}  // namespace

void CpuBackend::gather(const View& in, const View& index, const View& out) {
  move<true>(in, index, out);
}

void CpuBackend::scatter(const View& in, const View& index, const View& out) {
  if (in.numel() > 0) move<false>(in, index, out);
}

void CpuBackend::segment_reduce(ReduceOp op, const View& in, const View& offsets, const View& order,
                                const View& out) {
  if (op != ReduceOp::Sum) return ReferenceBackend::segment_reduce(op, in, offsets, order, out);
  if (in.numel() == 0) return fill(0, out);
  const Int inner = in.shape[2];
  const Int cost = (1 + order.numel() / out.shape[1]) * (4 + inner);
  const bool prefetches = in.shape[1] * inner * element_size(in.dtype) > cache_sizes().level2;
  for_each_stretch(out.shape, cost, [&](Int outer, Int begin, Int end) {
    with_type(in.dtype, [&]<class T>(T) {
      sum_segments(in.as<T>() + outer * in.shape[1] * inner, inner, offsets.as<Int>() + begin,
                   order.as<Int>(), end - begin, prefetches,
                   out.as<T>() + (outer * out.shape[1] + begin) * inner);
    });
  });
}

}  // namespace sievegrad::detail::tuned
