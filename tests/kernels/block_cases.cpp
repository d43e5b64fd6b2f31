#include "block_cases.h"

namespace sievegrad::test {
namespace {

using detail::BlockKernel;

/// The same draws give valid choices on every target, although each declares its own.
std::vector<Int> drawn_tuning(Backend& kernels, const detail::BlockProblem& problem,
                              const std::vector<Int>& draws) {
  std::vector<Int> tuning;
  if (draws.empty()) return tuning;
  for (const detail::KernelParameter& parameter : kernels.parameters(problem)) {
    tuning.push_back(parameter.choices[draws.at(tuning.size()) % parameter.choices.size()]);
  }
  return tuning;
}

void check_blocks(const TestPattern& pattern, const Shape& block, const SparseCase& setup,
                  bool transposed, const std::vector<Int>& draws) {
  const Int stored = std::ssize(pattern.indices);
  const Shape x_shape{(transposed ? pattern.rows : pattern.columns) * block[1], setup.width};
  const Shape y_shape{(transposed ? pattern.columns : pattern.rows) * block[0], setup.width};
  const Shape blocks_shape{stored, block[0], block[1]};
  const Fill fill = setup.fill == Fill::Special ? Fill::Whole : setup.fill;
  Operand blocks = input(setup.dtype, blocks_shape, fill);
  if (random_below(2) == 0) blocks.strides = {block[0] * block[1], 1, block[0]};
  const Order addend_order = input_orders[random_below(input_orders.size())];
  TRACE_CASE(blocks.strides, addend_order);
  const std::vector<Operand> operands{integers(pattern.offsets, setup.index_dtype),
                                      integers(pattern.indices, setup.index_dtype),
                                      blocks,
                                      dense_input(setup, x_shape),
                                      dense_input(setup, y_shape),
                                      input(setup.dtype, y_shape, fill, addend_order),
                                      output(setup.dtype, y_shape, setup.output_order),
                                      output(setup.dtype, y_shape, setup.output_order),
                                      output(setup.dtype, blocks_shape)};
  const auto products = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const detail::CompressedRows rows{pattern.rows, pattern.columns, stored, setup.index_dtype,
                                      v[0].data,    v[1].data,       &plans};
    const auto tuning = [&](BlockKernel kernel) {
      return drawn_tuning(kernels,
                          {kernel, setup.dtype, y_shape[0], x_shape[0], block[0], block[1], stored,
                           setup.width, transposed, detail::is_column_major(v[3])},
                          draws);
    };
    if (v[6].numel() > 0) {
      const detail::BlockMatrix matrix{rows, v[2], transposed};
      kernels.block_spmm(matrix, v[3], {}, v[6], tuning(BlockKernel::Spmm));
      kernels.block_spmm(matrix, v[3], {-0.5, 2, v[5]}, v[7], tuning(BlockKernel::Spmm));
    }
    if (stored == 0) return;
    kernels.block_sddmm(v[4], v[3], {rows, v[8], transposed}, tuning(BlockKernel::Sddmm));
  };
  const auto longest_sum = static_cast<double>(std::max(x_shape[0], setup.width));
  expect_conforms(operands, products,
                  {.ulps = fill == Fill::Real ? 16.0 : 0.0, .floor = std::max(50.0, longest_sum)});
}

}  // namespace

void expect_block_products_conform(const TestPattern& pattern, const Shape& block,
                                   const SparseCase& setup, int tunings) {
  // The kernels take any size, even those on which the CSR kernels are faster.
  for (int call = 0; call <= tunings; ++call) {
    Shape draws;
    while (call > 0 && draws.size() < Shape::max_rank) draws.push_back(random_below(840));
    for (const bool transposed : {false, true}) {
      TRACE_CASE(block, setup.dtype, setup.index_dtype, setup.width, setup.input_order,
                 setup.output_order, transposed, draws);
      check_blocks(pattern, block, setup, transposed, {draws.begin(), draws.end()});
    }
  }
}

}  // namespace sievegrad::test
