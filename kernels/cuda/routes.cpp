// Times are modelled in cycles of the whole GPU. The rates are those that NVIDIA publishes, and the
// shares of them that kernels reach are estimates.

#include "routes.h"

#include <algorithm>

namespace sievegrad::detail::gpu {
namespace {

constexpr double blas_efficiency = 0.75;
/// Of the 128 bytes that a multiprocessor can read from shared memory in a cycle.
constexpr double entry_bytes_per_cycle = 0.6 * 128;
constexpr double launch_cycles = 5000;

/// The multiply-adds that one multiprocessor can do in a cycle of a dense product.
double dense_peak(const Gpu& gpu, DType dtype) {
  const GpuLimits& limits = gpu.limits();
  const bool is_for_data_centres = limits.minor == 0 && limits.major <= 10;
  const double halves = !is_for_data_centres ? 512 : limits.major == 8 ? 1024 : 2048;
  const double floats = is_for_data_centres && limits.major == 8 ? 64 : 128;
  if (is_half(dtype)) return halves;
  if (dtype == float32) return gpu.allows_tf32() ? halves / 2 : floats;
  return is_for_data_centres ? floats : 2;
}

bool expansion_is_faster(const Gpu& gpu, const BlockProblem& problem) {
  const GpuLimits& limits = gpu.limits();
  const auto size = static_cast<double>(element_size(problem.dtype));
  const auto width = static_cast<double>(problem.width);
  const double all = static_cast<double>(problem.rows) * static_cast<double>(problem.columns);
  const auto stored =
      static_cast<double>(problem.stored * problem.block_height * problem.block_width);
  const double dense_rate = blas_efficiency * dense_peak(gpu, problem.dtype);
  // A block of side b does b / 2 multiply-adds for each byte from the second-level cache, and our
  // kernel reaches at most two thirds of cuBLAS's rate.
  const auto side = static_cast<double>(std::min(problem.block_height, problem.block_width));
  const double sparse_rate = problem.is_unstructured ? entry_bytes_per_cycle / size
                                                     : std::min(25 * side / size, dense_rate / 1.5);
  const double reading_entries = stored * (size + 4) / limits.memory_bytes_per_cycle;
  const double following = std::max(
      stored * width / std::min(sparse_rate, dense_rate) / limits.multiprocessors, reading_entries);
  const double expanding = all * width / dense_rate / limits.multiprocessors + reading_entries +
                           2 * all * size / limits.memory_bytes_per_cycle;
  return expanding + launch_cycles < following;
}

}  // namespace

Int slab_lines(const Gpu& gpu, Int lines, Int length, DType dtype) {
  constexpr Int bytes_per_multiprocessor = Int{512} << 10;
  constexpr Int fewest_lines = 64;
  const Int line_bytes =
      (length + slab_padding) / slab_padding * slab_padding * element_size(dtype);
  const Int fitting = bytes_per_multiprocessor * gpu.limits().multiprocessors / line_bytes;
  if (lines + slab_padding <= fitting) return lines;
  if (fitting < fewest_lines) return 0;
  // Equal slabs, so that no thin one is left at the end.
  const Int most = fitting / fewest_lines * fewest_lines;
  const Int slabs = (lines + most - 1) / most;
  return std::min(lines,
                  ((lines + slabs - 1) / slabs + fewest_lines - 1) / fewest_lines * fewest_lines);
}

KernelParameter route_parameter(const Gpu& gpu, const BlockProblem& problem) {
  const bool can_expand = problem.stored > 0 && problem.width > 0 &&
                          slab_lines(gpu, problem.rows, problem.columns, problem.dtype) > 0;
  if (!can_expand) return {"expand", {0}, 0};
  return {"expand", {0, 1}, expansion_is_faster(gpu, problem) ? 1 : 0};
}

}  // namespace sievegrad::detail::gpu
