// A task is a strip of rows. Their values are copied from wherever they lie into the order of the
// entries, and back, while they are in the cache. One thread owns each row.

#include <sievegrad/kernels/detail/host_types.h>

#include <cstring>

#include "cpu_backend.h"
#include "row_strip.h"
#include "simd/head_loops.h"

namespace sievegrad::detail::tuned {
namespace {

/// One task's rows, of the pattern or of its transpose.
class HeadRows {
 public:
  /// `values` gives the dtype and the heads. In the strip, an entry takes `padded_heads` numbers.
  HeadRows(const HeadPattern& a, const TransposePlan* plan, Int begin, Int end, const View& values,
           Int padded_heads)
      : first_row(begin),
        padded_heads_(padded_heads),
        bytes_(values.shape[1] * element_size(values.dtype)),
        pitch_(padded_heads * element_size(values.dtype)) {
    with_index_type(a.pattern.index_dtype, [&]<class Index>(Index) {
      const auto typed = [](const void* array) { return static_cast<const Index*>(array); };
      const Index* offsets = typed(plan != nullptr ? plan->offsets.data() : a.pattern.offsets);
      const Index* indices = typed(plan != nullptr ? plan->indices.data() : a.pattern.indices);
      const Int first = offsets[begin];
      offsets_.assign(offsets + begin, offsets + end + 1);
      for (Int& offset : offsets_) offset -= first;
      columns_.assign(indices + first, indices + offsets[end]);
      positions_.resize(columns_.size());
      for (Int k = 0; k < std::ssize(positions_); ++k) {
        const Int entry = plan != nullptr ? typed(plan->sources.data())[first + k] : first + k;
        positions_[k] = a.order == nullptr ? entry : a.order[entry];
      }
    });
  }

  HostBuffer<char> room() const {
    return HostBuffer<char>(std::ssize(positions_) * pitch_ + cache_line);
  }

  HostBuffer<char> fetch(const void* values) const {
    HostBuffer<char> own = room();
    if (pitch_ != bytes_) std::ranges::fill(own, 0);
    move<true>(static_cast<char*>(const_cast<void*>(values)), own.data());
    return own;
  }

  void put(const HostBuffer<char>& own, void* values) const {
    move<false>(static_cast<char*>(values), own.data());
  }

  HeadStrip strip(const HostBuffer<char>& own) const {
    return {offsets_, columns_.data(), padded_heads_, own.data()};
  }

  Int first_row;

 private:
  template <bool Fetches>
  void move(char* values, char* own) const {
    const auto move_by = [&](auto bytes) {
      constexpr Int ahead = 24;
      const Int* positions = positions_.data();
      const Int pitch = pitch_;
      for (Int k = 0, count = std::ssize(positions_); k < count; ++k, own += pitch) {
        __builtin_prefetch(values + positions[std::min(k + ahead, count - 1)] * bytes);
        char* listed = values + positions[k] * bytes;
        std::memcpy(Fetches ? own : listed, Fetches ? listed : own, bytes);
      }
    };
    // The usual sizes take an instruction or two, and no call.
    if (bytes_ == 16) return move_by(std::integral_constant<Int, 16>());
    if (bytes_ == 32) return move_by(std::integral_constant<Int, 32>());
    move_by(bytes_);
  }

  Int padded_heads_;
  Int bytes_;
  Int pitch_;
  std::vector<Int> offsets_;
  std::vector<Int> columns_;
  std::vector<Int> positions_;
};

/// Calls `body(rows)` in parallel. `features` is each head's count, for the choice of threads.
template <class Body>
void for_each_head_strip(const HeadPattern& a, bool transposed, const View& values,
                         Int padded_heads, Int features, const Body& body) {
  constexpr Int values_per_strip = 4096;
  const CompressedRows& pattern = a.pattern;
  const TransposePlan* plan = transposed ? &TransposePlan::of(pattern) : nullptr;
  const Int rows = transposed ? pattern.columns : pattern.rows;
  const Int per_row = (1 + pattern.stored / rows) * padded_heads;
  const Int height = ceil_div(values_per_strip, per_row);
  parallel_for(threads_for(rows * per_row * (2 + features / 4)), ceil_div(rows, height),
               [&](Int task, int) {
                 body(HeadRows(a, plan, task * height, std::min(rows, (task + 1) * height), values,
                               padded_heads));
               });
}

/// Completes a strip with its two dense arrays, in which an item is a row of the matrix.
HeadStrip with_dense(HeadStrip strip, const Dense& own, Int first_row, const Dense& gathered,
                     DType dtype) {
  strip.vectors = own.pitch() / element_size(dtype) / register_budget(dtype).lanes;
  strip.own = {own.panel(first_row, 0, 0).data, own.item_bytes()};
  strip.gathered = {gathered.panel(0, 0, 0).data, gathered.item_bytes()};
  return strip;
}

}  // namespace

void CpuBackend::head_spmm(const HeadPattern& a, bool transposed, const View& values, const View& x,
                           const View& y) {
  const Dense gathered(x, Dense::Read);
  const Dense sums(y, Dense::Write);
  const HeadLoop loop = head_loop(HeadPass::Sums, x.dtype);
  for_each_head_strip(a, transposed, values, x.shape[1], x.shape[2], [&](const HeadRows& rows) {
    loop(with_dense(rows.strip(rows.fetch(values.data)), sums, rows.first_row, gathered, x.dtype));
  });
  sums.store();
}

void CpuBackend::head_sddmm(const HeadPattern& a, const View& u, const View& v, const View& out) {
  const Dense own(u, Dense::Read);
  const Dense gathered(v, Dense::Read);
  const HeadLoop loop = head_loop(HeadPass::Dots, u.dtype);
  for_each_head_strip(a, false, out, u.shape[1], u.shape[2], [&](const HeadRows& rows) {
    const HostBuffer<char> dots = rows.room();
    loop(with_dense(rows.strip(dots), own, rows.first_row, gathered, u.dtype));
    rows.put(dots, out.data);
  });
}

void CpuBackend::head_softmax(const HeadPattern& a, const View& in, const void* dy,
                              const View& out) {
  const Int padded_heads = round_up(in.shape[1], register_budget(in.dtype).lanes);
  const HeadLoop loop =
      head_loop(dy == nullptr ? HeadPass::Softmax : HeadPass::SoftmaxGradient, in.dtype);
  for_each_head_strip(a, false, in, padded_heads, 8, [&](const HeadRows& rows) {
    const HostBuffer<char> values = rows.fetch(in.data);
    const HostBuffer<char> seeds = dy == nullptr ? HostBuffer<char>() : rows.fetch(dy);
    HeadStrip strip = rows.strip(values);
    strip.seeds = seeds.data();
    loop(strip);
    rows.put(values, out.data);
  });
}

}  // namespace sievegrad::detail::tuned
