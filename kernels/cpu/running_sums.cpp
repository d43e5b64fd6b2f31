#include <sievegrad/kernels/detail/host_types.h>

#include "cpu_backend.h"
#include "parallel.h"

namespace sievegrad::detail::tuned {
namespace {

template <class T, class Sum>
void sum_along_lines(const RunningSums& job, const T* in, T* out) {
  const Int lines = job.offsets.numel() - 1;
  const Int* starts = job.offsets.as<Int>();
  const bool backwards = job.backwards;
  parallel_ranges(lines, 4 + 4 * starts[lines] / lines, [&](Int begin, Int end) {
    const Int step = backwards ? -1 : 1;
    for (Int line = begin; line < end; ++line) {
      Sum total = 0;
      Int k = backwards ? starts[line + 1] - 1 : starts[line];
      for (Int rest = starts[line + 1] - starts[line]; rest > 0; --rest, k += step) {
        out[k] = narrow<T>(total += widen(in[k]));
      }
    }
  });
}

}  // namespace

void CpuBackend::running_sums(const RunningSums& lines, const View& in, const View& out) {
  if (in.dtype == int64)
    return sum_along_lines<Int, std::uint64_t>(lines, in.as<Int>(), out.as<Int>());
  with_floating_type(
      in.dtype, [&]<class T>(T) { sum_along_lines<T, double>(lines, in.as<T>(), out.as<T>()); });
}

}  // namespace sievegrad::detail::tuned
