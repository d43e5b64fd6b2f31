// Products with BSR and BSC matrices, as jobs for the staged kernel, and their tunable parameters.
//
// Both sides of a block must be at least 8. Smaller blocks run on the CSR kernels, with a cached
// pattern of scalars. Halves and TF32 use `mma`, and exact float32 and float64 use plain
// arithmetic. A small result takes fewer warps than "warps" asks for, and "stages" is cut down to
// what fits in shared memory.

#include "routes.h"
#include "sparse.h"
#include "staged_kernel.cuh"
#include "tensor_cores.h"

namespace sievegrad::detail::gpu {
namespace {

/// An item is a row of blocks. Its depth is theirs laid end to end, each padded to whole vectors,
/// so one instruction takes several narrow blocks and an unstored one is never read.
struct BlockRowsJob {
  struct Part {
    Int first_row;
    Int first_block;
    Int vectors;
  };

  __device__ Part part(Int item) const {
    const Int first = offsets.index(item);
    return {item * height, first, (offsets.index(item + 1) - first) * block_vectors};
  }

  __device__ Lines left(const Part& part, Int vector) const {
    if (vector >= part.vectors) return {};
    const Int k = part.first_block + vector / block_vectors;
    const Int block = sources.data == nullptr ? k : sources.index(k);
    return {blocks + block * block_strides[0] + vector % block_vectors, block_strides[1]};
  }

  __device__ Lines right(const Part& part, Int vector) const {
    if (vector >= part.vectors) return {};
    const Int column = indices.index(part.first_block + vector / block_vectors);
    return {x + column * x_strides[1] + vector % block_vectors, x_strides[0]};
  }

  template <class C>
  __device__ void store_result(const Part& part, Int row, Int column, C sum) const {
    row += part.first_row;
    sum *= static_cast<C>(alpha);
    if (addend.elements.data != nullptr) sum += static_cast<C>(beta) * addend.load<C>(row, column);
    y.store(row, column, sum);
  }

  Elements offsets, indices;
  Elements sources;  ///< Where each block is stored; null if they are in order.
  Int height;
  Int block_vectors;
  const RawVector* blocks;  ///< [stored, height, width]
  Int block_strides[2];
  const RawVector* x;  ///< [columns of x, columns of blocks, width]
  Int x_strides[2];
  double alpha, beta;
  AnyMatrix addend, y;
};

/// An item is a stored block: the product of its rows of u and of v.
struct StoredBlocksJob {
  struct Part {
    Int block;
    Int first_row;
    Int first_column;
    Int vectors;
  };

  __device__ Part part(Int item) const {
    return {item, rows.index(item) * height, columns.index(item) * width, u.vectors};
  }
  __device__ Lines left(const Part& part, Int vector) const { return u.at(vector, part.first_row); }
  __device__ Lines right(const Part& part, Int vector) const {
    return v.at(vector, part.first_column);
  }

  template <class C>
  __device__ void store_result(const Part& part, Int row, Int column, C sum) const {
    out.store(((blockIdx.y * stored + part.block) * height + row) * width + column, sum);
  }

  Elements rows, columns;  ///< Of each block, in blocks.
  Int stored, height, width;
  VectorRows u, v;
  Elements out;  ///< [splits, stored, height, width]
};

DType summed_dtype(DType dtype) { return dtype == float64 ? float64 : float32; }

/// Plain cores read what they sum in, so half operands are widened for them.
DType staged_dtype(bool on_tensor_cores, DType dtype) {
  return on_tensor_cores ? dtype : summed_dtype(dtype);
}

template <class Work>
void run_on_cores(Gpu& gpu, bool on_tensor_cores, DType dtype, const Work& job,
                  const ProductBatch& batch, const StagedSettings& settings) {
  const auto run = [&]<class Cores>(Cores) { run_staged<Cores>(gpu, job, batch, settings); };
  if (on_tensor_cores) return with_floating_tensor_cores<false>(dtype, run);
  with_computed_floating_type(dtype, [&]<class C>(C) { run(PlainCores<C>{}); });
}

constexpr Int most_splits = 64;

Int steps_along(Int width, DType dtype) {
  return ceil_div(width * element_size(dtype), Int{step_vectors} * vector_bytes);
}

/// The rule, for a problem whose kernel, dtype, blocks and width are set.
StagedSettings usual_settings(const Gpu& gpu, const BlockProblem& problem) {
  StagedSettings settings{.warps = usual_warps(problem.block_height)};
  if (problem.kernel == BlockKernel::Spmm) return settings;
  // A few blocks beside a very wide input would leave most of the GPU idle.
  const Int warps = problem.stored * ceil_div(problem.block_height, warp_side) *
                    ceil_div(problem.block_width, warp_side);
  const Int enough_warps = Int{16} * gpu.limits().multiprocessors;
  const Int steps = steps_along(problem.width, problem.dtype);
  while (settings.splits < most_splits && warps * settings.splits < enough_warps &&
         steps >= 32 * settings.splits) {
    settings.splits *= 2;
  }
  return settings;
}

StagedSettings settings_for(const Gpu& gpu, BlockKernel kernel, const BlockMatrix& a,
                            const View& dense, Tuning tuning) {
  if (tuning.empty()) {
    return usual_settings(gpu, {.kernel = kernel,
                                .dtype = dense.dtype,
                                .block_height = a.height(),
                                .block_width = a.width(),
                                .stored = a.pattern.stored,
                                .width = dense.shape[1]});
  }
  if (kernel == BlockKernel::Spmm) return {tuning[1], tuning[2]};
  // Each split has its own copy of the result, which a few steps would not repay.
  const Int useful_splits = std::max<Int>(steps_along(dense.shape[1], dense.dtype) / 2, 1);
  return {tuning[1], tuning[2], std::min(tuning[3], useful_splits)};
}

bool expands(const Gpu& gpu, const BlockProblem& problem, Tuning tuning) {
  // A stored choice also serves problems that are a little different, such as an empty one.
  const KernelParameter route = route_parameter(gpu, problem);
  return std::min(tuning.empty() ? route.usual : tuning[0], route.choices.back()) != 0;
}

}  // namespace

void multiply_blocks(Gpu& gpu, bool on_tensor_cores, const BlockMatrix& a, const View& x,
                     const Epilogue& epilogue, const View& y, Tuning tuning) {
  const DType dtype = staged_dtype(on_tensor_cores, x.dtype);
  const View x_by_blocks{x.data,
                         x.dtype,
                         {x.shape[1], a.block_columns(), a.width()},
                         {x.strides[1], x.strides[0] * a.width(), x.strides[0]}};
  const InVectors left(gpu, a.blocks, InVectors::Read, dtype);
  const InVectors right(gpu, x_by_blocks, InVectors::Read, dtype);
  const Int size = vector_bytes / element_size(dtype);
  const DType index_dtype = a.pattern.index_dtype;
  BlockRowsJob job{.offsets = {a.pattern.offsets, index_dtype},
                   .indices = {a.pattern.indices, index_dtype},
                   .sources = {},
                   .height = a.height(),
                   .block_vectors = ceil_div(a.width(), size),
                   .blocks = left.view().as<RawVector>(),
                   .block_strides = {left.view().strides[0] / size, left.view().strides[1] / size},
                   .x = right.view().as<RawVector>(),
                   .x_strides = {right.view().strides[0] / size, right.view().strides[1] / size},
                   .alpha = epilogue.alpha,
                   .beta = epilogue.beta,
                   .addend = AnyMatrix(epilogue.addend),
                   .y = AnyMatrix(y)};
  if (a.transposed) {
    const TransposedPlan& plan = transposed_plan(gpu, a.pattern);
    job.offsets = plan.offsets.view();
    job.indices = plan.indices.view();
    job.sources = plan.sources.view();
  }
  run_on_cores(gpu, on_tensor_cores, dtype, job,
               {a.block_rows(), a.height(), y.shape[1], is_column_major(y)},
               settings_for(gpu, BlockKernel::Spmm, a, x, tuning));
}

/// Below this, most of each fragment would be padding.
bool Gpu::supports(const BlockFormat& problem) {
  return std::min(problem.height, problem.width) >= 8;
}

void Gpu::block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue, const View& y,
                     Tuning tuning) {
  // With an alpha of 0 cuBLAS reads no factor, and would lose their NaN.
  if (epilogue.alpha != 0 && expands(*this, problem_of(BlockKernel::Spmm, a, x), tuning))
    return expanded_spmm(a, x, epilogue, y);
  multiply_blocks(*this, uses_tensor_cores(Instruction::Mma, x.dtype), a, x, epilogue, y, tuning);
}

void Gpu::block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning tuning) {
  if (expands(*this, problem_of(BlockKernel::Sddmm, out, v), tuning))
    return expanded_sddmm(u, v, out);
  const bool on_tensor_cores = uses_tensor_cores(Instruction::Mma, u.dtype);
  const DType dtype = staged_dtype(on_tensor_cores, u.dtype);
  const InVectors left(*this, u, InVectors::Read, dtype);
  const InVectors right(*this, v, InVectors::Read, dtype);
  const StagedSettings settings = settings_for(*this, BlockKernel::Sddmm, out, v, tuning);
  const bool is_split = settings.splits > 1;
  const Int count = out.blocks.numel();
  const DeviceArray parts(*this, summed_dtype(dtype), {1, is_split ? settings.splits : 0, count});
  StoredBlocksJob job{.rows = entry_rows(*this, out.pattern),
                      .columns = {out.pattern.indices, out.pattern.index_dtype},
                      .stored = out.pattern.stored,
                      .height = out.height(),
                      .width = out.width(),
                      .u = VectorRows(left.view()),
                      .v = VectorRows(right.view()),
                      .out = is_split ? parts.view() : out.blocks};
  if (out.transposed) std::swap(job.rows, job.columns);
  run_on_cores(*this, on_tensor_cores, dtype, job, {job.stored, job.height, job.width}, settings);
  if (!is_split) return;
  const DeviceArray totals(*this, summed_dtype(dtype), {1, count});
  reduce(ReduceOp::Sum, parts.view(), totals.view());
  copy(totals.view(), contiguous_view(out.blocks.data, u.dtype, {1, count}));
}

std::vector<KernelParameter> Gpu::parameters(const BlockProblem& problem) {
  if (problem.is_unstructured) return {route_parameter(*this, problem)};
  const StagedSettings usual = usual_settings(*this, problem);
  std::vector<KernelParameter> declared{route_parameter(*this, problem),
                                        {"warps", {1, 2, 4, most_staged_warps}, usual.warps},
                                        {"stages", {2, 3, 4}, usual.stages}};
  if (problem.kernel == BlockKernel::Sddmm) {
    declared.push_back({"splits", {1, 2, 4, 8, 16, 32, most_splits}, usual.splits});
  }
  return declared;
}

}  // namespace sievegrad::detail::gpu
