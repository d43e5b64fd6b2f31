#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/fused.h>

#include "parallel.h"

namespace sievegrad::detail::fused {
namespace {

template <class T, class Total>
void scan(const Array& x, const Array& offsets, bool backwards, const Array& result) {
  const Int lines = offsets.size(0) - 1;
  const Int* starts = offsets.view().as<Int>();
  const T* in = x.view().as<T>();
  T* out = result.view().as<T>();
  tuned::parallel_ranges(lines, 4 + 4 * x.numel() / lines, [&](Int begin, Int end) {
    const Int step = backwards ? -1 : 1;
    for (Int line = begin; line < end; ++line) {
      Total total = 0;
      Int k = backwards ? starts[line + 1] - 1 : starts[line];
      for (Int rest = starts[line + 1] - starts[line]; rest > 0; --rest, k += step) {
        out[k] = static_cast<T>(total += in[k]);
      }
    }
  });
}

}  // namespace

Array running_sums(const Array& x, const Array& offsets, bool backwards) {
  Array out = compute::empty(x.shape(), x.dtype(), cpu);
  if (out.numel() == 0) return out;
  const auto run = x.dtype() == float32   ? scan<float, double>
                   : x.dtype() == float64 ? scan<double, double>
                                          : scan<Int, std::uint64_t>;
  run(compute::contiguous(x), offsets, backwards, out);
  return out;
}

}  // namespace sievegrad::detail::fused
