#include <sievegrad/core/detail/host_buffer.h>

#include <cstring>
#include <vector>

#include "cpu_backend.h"
#include "gemm.h"
#include "leaders.h"
#include "parallel.h"
#include "simd/contender_loops.h"

namespace sievegrad::detail::tuned {
namespace {

/// The k-th largest rank, and how many scores of just that rank are among the top k.
template <class T>
struct Threshold {
  Rank<T> rank;
  Int ties;
};

/// A histogram of the leading bits finds the bucket that holds it, so only that one is searched.
template <class T>
Threshold<T> find_threshold(const T* scores, Int count, bool largest, Int k) {
  const int bits = std::clamp<int>(std::bit_width(static_cast<std::uint64_t>(count)) - 4, 1, 14);
  const int shift = 8 * static_cast<int>(sizeof(T)) - bits;
  const HostBuffer<Int> tallies(Int{1} << bits);
  std::fill(tallies.begin(), tallies.end(), 0);
  for (Int i = 0; i < count; ++i) ++tallies[rank_of(scores[i], largest) >> shift];
  Rank<T> bucket = tallies.size() - 1;
  for (; tallies[bucket] < k; --bucket) k -= tallies[bucket];

  const HostBuffer<Rank<T>> ranks(tallies[bucket]);
  for (Int i = 0, found = 0; found < ranks.size(); ++i) {
    ranks[found] = rank_of(scores[i], largest);
    found += ranks[found] >> shift == bucket ? 1 : 0;
  }
  std::nth_element(ranks.begin(), ranks.begin() + k - 1, ranks.end(), std::greater());
  return {ranks[k - 1], std::count(ranks.begin(), ranks.begin() + k, ranks[k - 1])};
}

template <class T>
void select_by_threshold(const T* scores, Int count, bool largest, Int k, Int* out) {
  auto [threshold, ties] = find_threshold(scores, count, largest, k);
  for (Int i = 0, found = 0; found < k; ++i) {
    const Rank<T> rank = rank_of(scores[i], largest);
    out[found] = i;
    found += rank > threshold ? 1 : 0;
    if (rank == threshold && ties-- > 0) ++found;
  }
}

template <class T>
void select_by_bar(const T* scores, Int count, bool largest, Leaders<T> leaders, Int* out) {
  const ContenderLoop loop = contender_loop(dtype_of<T>);
  std::uint8_t found[most_contenders];
  for (Int first = 0; first < count; first += most_contenders) {
    const T bar = leaders.bar();
    const Int listed =
        loop({scores + first, std::min(most_contenders, count - first), largest, &bar}, found);
    for (Int i = 0; i < listed; ++i) leaders.offer(scores[first + found[i]], first + found[i]);
  }
  leaders.finish(out);
}

template <class T>
void select_in_rows(const View& scores, bool largest, const View& out) {
  const Int count = scores.shape[1];
  const Int k = out.shape[1];
  // A bar stops few scores if a large share of them is wanted.
  const bool by_bar =
      count <= most_contenders || (k <= count / 32 && count <= Leaders<T>::most_positions);
  parallel_ranges(out.shape[0], count + 64 * k, [&](Int begin, Int end) {
    const HostBuffer<typename Leaders<T>::Key> space(by_bar ? Leaders<T>::room_for(k) : 0);
    for (Int i = begin; i < end; ++i) {
      const T* row = scores.as<T>() + i * count;
      Int* positions = out.as<Int>() + i * k;
      by_bar ? select_by_bar(row, count, largest, {space.data(), k, largest}, positions)
             : select_by_threshold(row, count, largest, k, positions);
    }
  });
}

/// What one thread has found for each row of x.
template <class T>
struct Standings {
  void start(Int rows, Int k) {
    const Int room = Leaders<T>::room_for(k);
    space = HostBuffer<typename Leaders<T>::Key>(rows * room);
    for (Int i = 0; i < rows; ++i) leaders.emplace_back(space.data() + i * room, k, true);
    bars.assign(rows, leaders[0].bar());
  }

  HostBuffer<typename Leaders<T>::Key> space;
  std::vector<Leaders<T>> leaders;
  std::vector<T> bars;
};

/// Computes w x^T, so that the large factor is read where it lies and only x is packed. A score
/// does not depend on the thread that made it, and so neither does the choice.
template <class T>
void select_in_product(DType dtype, const Matrix& x, const Matrix& w, const T* bias, Int k,
                       Int* out) {
  const ContenderLoop loop = contender_loop(dtype_of<T>);
  std::vector<Standings<T>> standings(max_threads);
  DenseProduct product{dtype, w, x.transposed(), {nullptr, w.rows, x.rows}};
  product.take_c = [&](Int row, Int column, const Matrix& block, int thread) {
    Standings<T>& own = standings[thread];
    if (own.leaders.empty()) own.start(x.rows, k);
    std::uint8_t found[most_contenders];
    for (Int i = 0; i < block.rows; ++i) {
      const T shift = bias == nullptr ? 0 : bias[row + i];
      for (Int first = 0; first < block.columns; first += most_contenders) {
        const T* sums = reinterpret_cast<const T*>(block.panel().row(i)) + first;
        T* bars = own.bars.data() + column + first;
        const Int listed = loop(
            {sums, std::min(most_contenders, block.columns - first), true, bars, &shift}, found);
        for (const Int j : std::span(found, listed)) {
          Leaders<T>& leaders = own.leaders[column + first + j];
          if (leaders.offer(sums[j] + shift, row + i)) bars[j] = leaders.bar();
        }
      }
    }
  };
  multiply_dense(product);
  std::erase_if(standings, [](const Standings<T>& own) { return own.leaders.empty(); });
  parallel_ranges(x.rows, 64 * k, [&](Int begin, Int end) {
    for (Int i = begin; i < end; ++i) {
      Leaders<T>& all = standings[0].leaders[i];
      for (const Standings<T>& other : std::span(standings).subspan(1))
        all.absorb(other.leaders[i]);
      all.finish(out + i * k);
    }
  });
}

}  // namespace

void CpuBackend::top_k(const View& scores, bool largest, const View& out) {
  if (scores.dtype == float32) return select_in_rows<float>(scores, largest, out);
  if (scores.dtype == float64) return select_in_rows<double>(scores, largest, out);
  select_in_rows<Int>(scores, largest, out);
}

bool CpuBackend::supports(const ProductTopK& problem) {
  return problem.columns <= Leaders<float>::most_positions;
}

void CpuBackend::product_top_k(const View& x, const View& w, const void* bias, const View& out) {
  // Every thread keeps standings for each row that is under way.
  constexpr Int rows_at_once = 1024;
  const Int k = out.shape[1];
  for (Int first = 0; first < x.shape[0]; first += rows_at_once) {
    const auto select = [&](const auto* shifts) {
      select_in_product(x.dtype, Matrix::of(x).block(first, 0, rows_at_once, x.shape[1]),
                        Matrix::of(w), shifts, k, out.as<Int>() + first * k);
    };
    x.dtype == float64 ? select(static_cast<const double*>(bias))
                       : select(static_cast<const float*>(bias));
  }
}

void CpuBackend::nonzero(const View& mask, const View& out) {
  const auto* flags = mask.as<std::uint8_t>();
  const Int count = mask.numel();
  Int* next = out.as<Int>();
  const Int* const last = next + out.numel();
  constexpr Int group = sizeof(std::uint64_t);
  for (Int first = 0; next != last; first += group) {
    std::uint64_t any = 1;
    if (first + group <= count) std::memcpy(&any, flags + first, group);
    if (any == 0) continue;
    for (Int i = first; i < first + group && next != last; ++i) {
      *next = i;  // Always written and sometimes kept, which needs no branch on the flag.
      next += flags[i];
    }
  }
}

}  // namespace sievegrad::detail::tuned
