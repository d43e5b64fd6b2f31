// Products with 2:4 matrices, as jobs for the staged kernel. Sparse tensor cores need the groups
// along the summed dimension, so the two gradients run on the dense ones.
//
// With the groups along the summed dimension, halves and int8 use `mma.sp`. The pattern keeps its
// positions in the form that this instruction reads, at a quarter of the values' size. The other
// way round, as in the input's gradient, a dense copy of the weight is made in scratch memory, and
// a sum that comes out NaN is redone from the stored entries. int8 then takes the CSR kernels, in
// float64.
// float32 uses the tensor cores only as TF32, and only if the matrix stores one entry of every
// aligned pair, which is checked once for each pattern. Exact float32 and float64 take the CSR
// kernels. cuSPARSELt is not used.

#include "staged_kernel.cuh"
#include "tensor_cores.h"

namespace sievegrad::detail::gpu {
namespace {

/// A group's two positions.
__device__ int group_code(const TwoOfFour& pattern, Int row, Int group) {
  return pattern.positions[row * pattern.pitch() + group / 2] >> group % 2 * 4 & 0xf;
}

/// Where an entry's value is stored, or -1.
__device__ Int stored_at(const TwoOfFour& pattern, Int row, Int column) {
  const int code = group_code(pattern, row, column / 4);
  const Int first = row * pattern.entries_per_row() + column / 4 * 2;
  if ((code & 3) == column % 4) return first;
  return code >> 2 == column % 4 ? first + 1 : -1;
}

/// The positions as `mma.sp` takes them for elements of one size.
struct MetadataPlan {
  DeviceArray
      vectors;  ///< [rows, a vector for each step]. Empty for float32 unless the matrix is 1:2.
};

/// A thread writes a byte: the codes of two groups, or for TF32 those of one group's halves.
__global__ void metadata_kernel(TwoOfFour pattern, int element_bytes, Int steps, std::uint8_t* out,
                                int* breaks_one_of_two) {
  constexpr int first_half = 0x4;  // Positions 0 and 1, which padding has too.
  constexpr int second_half = 0xe;
  const Int i = thread_number();
  if (i >= pattern.rows * steps * vector_bytes) return;
  const Int row = i / vector_bytes / steps;
  const int used_bytes = element_bytes == 1 ? vector_bytes : vector_bytes / 2;
  const Int byte = i / vector_bytes % steps * used_bytes + i % used_bytes;
  const auto code = [&](Int group, int padding) {
    return group < pattern.columns / 4 ? group_code(pattern, row, group) : padding;
  };
  if (element_bytes != sizeof(float)) {
    out[i] = code(2 * byte, first_half) | code(2 * byte + 1, first_half) << 4;
    return;
  }
  const int both = code(byte, 0x8);
  if ((both & 0xa) != 0x8) *breaks_one_of_two = 1;
  out[i] = (both & 1 ? second_half : first_half) | (both & 4 ? second_half : first_half) << 4;
}

const View& metadata_of(Gpu& gpu, const TwoOfFour& pattern, DType dtype) {
  const Int element_bytes = element_size(dtype);
  const auto build = [&] {
    const Int steps =
        ceil_div(pattern.entries_per_row() * element_bytes, Int{step_vectors} * vector_bytes);
    MetadataPlan plan{{gpu, uint8, {pattern.rows, steps * vector_bytes}}};
    const DeviceArray flag(gpu, int32, 1);
    gpu.fill(0, flag.view());
    launch(gpu, metadata_kernel, threads_for(plan.vectors.view().numel()), pattern,
           static_cast<int>(element_bytes), steps, plan.vectors.as<std::uint8_t>(), flag.as<int>());
    int breaks_one_of_two = 0;
    if (dtype == float32) gpu.download(flag.data(), &breaks_one_of_two, sizeof(int));
    return breaks_one_of_two == 0 ? std::move(plan) : MetadataPlan{};
  };
  return pattern.plans->get<MetadataPlan>(element_bytes, build).vectors.view();
}

/// What all the jobs here share: one product of two matrices in vectors.
struct WholeProduct {
  struct Part {
    Int vectors;
  };

  WholeProduct(const InVectors& left, const InVectors& right)
      : rows(left.view()), columns(right.view()) {}

  __device__ Part part(Int) const { return {rows.vectors}; }
  __device__ Lines left(Part, Int vector) const { return rows.at(vector); }
  __device__ Lines right(Part, Int vector) const { return columns.at(vector); }

  VectorRows rows, columns;
};

/// y = alpha sum + bias.
struct RowEpilogue {
  explicit RowEpilogue(const TwoOfFourProduct& product)
      : y(product.y), alpha(product.alpha, product.y.dtype), bias(product.bias, product.y.dtype) {}

  template <class C>
  __device__ void store(Int row, Int column, C sum) const {
    if (alpha.data != nullptr) sum *= alpha.load<C>(row);
    if (bias.data != nullptr) sum += bias.load<C>(row);
    y.store(row, column, sum);
  }

  AnyMatrix y;
  Elements alpha, bias;
};

struct TwoOfFourJob : WholeProduct {
  __device__ Lines positions(Int step) const { return metadata.at(step); }

  template <class Sum>
  __device__ void store_result(Part, Int row, Int column, Sum sum) const {
    if constexpr (std::is_integral_v<Sum>) {
      if (out.y.elements.dtype == int32) return out.store<Int>(row, column, sum);
    }
    out.store(row, column, static_cast<float>(sum));
  }

  VectorRows metadata;
  RowEpilogue out;
};

/// The transposed product, whose left factor has zeros for the unstored entries.
struct FilledJob : WholeProduct {
  __device__ void store_result(Part, Int row, Int column, float sum) const {
    out.store(row, column, math::is_nan(sum) ? sum_of_stored(row, column) : sum);
  }

  /// Those zeros change a sum only by making it NaN, beside a number that is not finite.
  __device__ float sum_of_stored(Int row, Int column) const {
    float sum = 0;
#pragma unroll 1
    for (Int i = 0; i < pattern.rows && !math::is_nan(sum); ++i) {
      const Int k = stored_at(pattern, i, row);
      if (k >= 0) sum += values.load<float>(k) * x.load<float>(i, column);
    }
    return sum;
  }

  TwoOfFour pattern;
  Elements values;
  AnyMatrix x;
  RowEpilogue out;
};

/// Sums every entry, at twice the work, and keeps the stored ones.
struct SampledJob : WholeProduct {
  __device__ void store_result(Part, Int row, Int column, float sum) const {
    const Int k = stored_at(pattern, row, column);
    if (k >= 0) out.store(k, sum);
  }

  TwoOfFour pattern;
  Elements out;
};

__global__ void fill_groups_kernel(TwoOfFour pattern, Elements values, Elements out) {
  const Int i = thread_number();
  if (i >= pattern.rows * pattern.columns) return;
  const Int k = stored_at(pattern, i / pattern.columns, i % pattern.columns);
  out.store(i, k < 0 ? 0.0F : values.load<float>(k));
}

template <class Cores, class Work>
void run_whole(Gpu& gpu, const Work& job, Int rows, Int columns, bool column_major) {
  run_staged<Cores>(gpu, job, {1, rows, columns, column_major}, {.warps = usual_warps(rows)});
}

void multiply_transposed(Gpu& gpu, const TwoOfFourProduct& product) {
  const TwoOfFour& pattern = product.pattern;
  const View& y = product.y;
  const DType dtype = product.x.dtype;
  const Elements values(product.values, dtype);
  const DeviceArray filled(gpu, dtype, {pattern.rows, pattern.columns});
  launch(gpu, fill_groups_kernel, threads_for(filled.view().numel()), pattern, values,
         filled.view());
  const InVectors left(gpu, swapped_sides(filled.view()), InVectors::Read);
  const InVectors right(gpu, swapped_sides(product.x), InVectors::Read);
  const FilledJob job{{left, right}, pattern, values, AnyMatrix(product.x), RowEpilogue(product)};
  with_floating_tensor_cores<false>(dtype, [&]<class Cores>(Cores) {
    run_whole<Cores>(gpu, job, y.shape[0], y.shape[1], is_column_major(y));
  });
}

}  // namespace

void multiply_on_sparse_cores(Gpu& gpu, const TwoOfFourProduct& product) {
  const TwoOfFour& pattern = product.pattern;
  const View& y = product.y;
  const DType dtype = product.x.dtype;
  const InVectors left(
      gpu, contiguous_view(product.values, dtype, {pattern.rows, pattern.entries_per_row()}),
      InVectors::Read);
  const InVectors right(gpu, swapped_sides(product.x), InVectors::Read);
  const TwoOfFourJob job{
      {left, right}, VectorRows(metadata_of(gpu, pattern, dtype)), RowEpilogue(product)};
  const auto run = [&]<class Cores>(Cores) {
    run_whole<Cores>(gpu, job, y.shape[0], y.shape[1], is_column_major(y));
  };
  if (dtype == int8) return run(TensorCores<std::int8_t, true>{});
  with_floating_tensor_cores<true>(dtype, run);
}

bool Gpu::supports(const TwoOfFourProblem& problem) {
  const auto& [kernel, pattern, dtype] = problem;
  const auto instruction = kernel == TwoOfFourKernel::Spmm ? Instruction::MmaSp : Instruction::Mma;
  // float32 is rounded to TF32 in all three products of a matrix, or in none.
  return uses_tensor_cores(instruction, dtype) &&
         (dtype != float32 || metadata_of(*this, pattern, dtype).data != nullptr);
}

void Gpu::two_of_four_spmm(const TwoOfFourProduct& product) {
  (product.transposed ? multiply_transposed : multiply_on_sparse_cores)(*this, product);
}

void Gpu::two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v,
                            const View& out) {
  const InVectors left(*this, u, InVectors::Read);
  const InVectors right(*this, v, InVectors::Read);
  const SampledJob job{{left, right}, pattern, out};
  with_floating_tensor_cores<false>(u.dtype, [&]<class Cores>(Cores) {
    run_whole<Cores>(*this, job, pattern.rows, pattern.columns, false);
  });
}

}  // namespace sievegrad::detail::gpu
