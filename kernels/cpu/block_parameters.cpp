// The parameters of the block products, and the rule for problems that have not been tuned.

#include <sievegrad/core/detail/mutex.h>

#include <bit>
#include <fstream>

#include "block_product.h"
#include "cpu_backend.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

/// A pair never spans two blocks, since its second half might then meet an unstored one.
bool can_use_pairs(const BlockProblem& problem) {
  return problem.dtype == bfloat16 && multiplies_pairs() &&
         (problem.kernel == BlockKernel::Sddmm || problem.block_width % 2 == 0);
}

/// The power of two from `least` to `most` that is nearest below `wanted`.
Int power_of_two_within(Int wanted, Int least, Int most) {
  return static_cast<Int>(std::bit_floor<std::uint64_t>(std::clamp(wanted, least, most)));
}

std::vector<Int> powers_of_two(Int least, Int most) {
  std::vector<Int> powers;
  for (Int power = least; power <= most; power *= 2) powers.push_back(power);
  return powers;
}

constexpr Int least_depth = 16;
constexpr Int most_depth = 1024;
constexpr Int most_panel = 16;
constexpr Int most_splits = 64;

BlockParameters usual_parameters(const BlockProblem& problem) {
  BlockParameters usual{.pairs = can_use_pairs(problem)};
  const Packing packing(problem.dtype, usual.pairs);
  const Int budget = cache_sizes().level2 / 2;
  const bool has_many_registers = tile_rows_beside(3) == tallest_tile;
  if (problem.kernel == BlockKernel::Sddmm) {
    usual.tile = {tile_rows_beside(3), 3};
    usual.depth = power_of_two_within(2 * budget / (problem.columns * packing.size), 128,
                                      problem.column_major ? 256 : 512);
    // Each split has sums of its own, which must stay small beside the operands.
    const Int entries =
        std::max<Int>(problem.stored * problem.block_height * problem.block_width, 1);
    const Int affordable = (problem.rows + problem.columns) * problem.width / (8 * entries);
    usual.splits = power_of_two_within(std::min(affordable, problem.width / 1024), 1, most_splits);
    return usual;
  }
  const Int vectors = has_many_registers ? 4 : 3;
  usual.tile = {tile_rows_beside(vectors), vectors};
  usual.depth = 128;
  usual.strip = 256;
  const Int tile_bytes = packing.depth_of(problem.columns) * vectors * packing.vector_bytes;
  usual.panel =
      problem.column_major ? 1 : power_of_two_within(budget / (tile_bytes + 1), 1, most_panel);
  return usual;
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  std::string name;
  // Virtual machines give different processors one name, so the numbers are kept too.
  for (std::string line; std::getline(info, line) && !line.empty();) {
    for (const char* field : {"cpu family", "model", "CPU implementer", "CPU part"}) {
      const std::size_t colon = line.find(": ");
      if (line.starts_with(field) && colon != std::string::npos)
        name += line.substr(colon + 2) + ", ";
    }
  }
  return name;
}

}  // namespace

BlockParameters block_parameters(BlockKernel kernel, const BlockMatrix& a, const View& dense,
                                 Tuning tuning) {
  const BlockProblem problem = problem_of(kernel, a, dense);
  if (tuning.empty()) return usual_parameters(problem);
  BlockParameters chosen{.tile = {std::min(tuning[0], tile_rows_beside(tuning[1])), tuning[1]},
                         .depth = tuning[2],
                         .pairs = can_use_pairs(problem) && tuning.back() != 0};
  if (kernel == BlockKernel::Sddmm) {
    chosen.splits = tuning[3];
  } else {
    chosen.panel = tuning[3];
    chosen.strip = tuning[4];
  }
  return chosen;
}

std::vector<KernelParameter> CpuBackend::parameters(const BlockProblem& problem) {
  const BlockParameters usual = usual_parameters(problem);
  std::vector<KernelParameter> all{{"tile_rows", {2, 4, 6, 8}, usual.tile.rows},
                                   {"tile_vectors", {1, 2, 3, 4}, usual.tile.vectors},
                                   {"depth", powers_of_two(least_depth, most_depth), usual.depth}};
  if (problem.kernel == BlockKernel::Sddmm) {
    all.push_back({"splits", powers_of_two(1, most_splits), usual.splits});
  } else {
    all.push_back({"panel", powers_of_two(1, most_panel), usual.panel});
    all.push_back({"strip", powers_of_two(16, 1024), usual.strip});
  }
  if (can_use_pairs(problem)) all.push_back({"pairs", {0, 1}, usual.pairs ? 1 : 0});
  return all;
}

/// Smaller blocks leave most of a tile empty. With AVX-512 on a Zen 5, a layer's step takes 0.8 of
/// the CSR kernels' time in blocks of 8 x 8, and 1.5 in blocks of 8 x 4.
bool CpuBackend::supports(const BlockFormat& problem) {
  return std::min(problem.height, problem.width) >= 4 && problem.height * problem.width >= 64;
}

std::string CpuBackend::hardware() {
  static constinit Once<const std::string> processor;
  return processor.get([] { return new std::string(processor_name()); }) + simd_target();
}

}  // namespace sievegrad::detail::tuned
