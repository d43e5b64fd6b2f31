// Dense products. cuBLAS takes the floating dtypes, and a plain kernel takes integers.

#include <cublas_v2.h>

#include "elements.cuh"

namespace sievegrad::detail::gpu {
namespace {

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string("cuBLAS failed: ") + cublasGetStatusString(status) + ".";
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

cudaDataType blas_type(DType dtype) {
  if (dtype == float16) return CUDA_R_16F;
  if (dtype == bfloat16) return CUDA_R_16BF;
  return dtype == float32 ? CUDA_R_32F : CUDA_R_64F;
}

/// A matrix as a batch of one.
View as_batch(const View& x) {
  if (x.shape.size() == 3) return x;
  return {x.data, x.dtype, {1, x.shape[0], x.shape[1]}, {0, x.strides[0], x.strides[1]}};
}

View transposes(const View& x) {
  return {x.data,
          x.dtype,
          {x.shape[0], x.shape[2], x.shape[1]},
          {x.strides[0], x.strides[2], x.strides[1]}};
}

/// Whether the matrices of a batch are runs of memory along `dim`, which do not overlap.
bool runs_along(const View& x, Int dim) {
  return (x.shape[dim] == 1 || x.strides[dim] == 1) &&
         (x.shape[3 - dim] == 1 || x.strides[3 - dim] >= x.shape[dim]);
}

/// The transposes of a batch of matrices, as column-major cuBLAS reads them. They are copied only
/// if neither their rows nor their columns are runs of memory.
struct BlasOperand {
  BlasOperand(Gpu& gpu, const View& matrices) : view(matrices) {
    if (!suits_blas(matrices)) {
      packed = converted(gpu, matrices, matrices.dtype);
      view = packed.view();
    }
    const Int run = runs_along(view, 2) ? 2 : 1;
    operation = run == 2 ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading = view.shape[3 - run] == 1 ? view.shape[run] : view.strides[3 - run];
  }

  View view;
  DeviceArray packed;
  cublasOperation_t operation;
  Int leading;
};

struct IntegerMatrices {
  IntegerMatrices(const View& view)
      : elements(view), strides{view.strides[0], view.strides[1], view.strides[2]} {}

  __device__ Int at(Int item, Int row, Int column) const {
    return elements.load<Int>(item * strides[0] + row * strides[1] + column * strides[2]);
  }

  Elements elements;
  Int strides[3];
};

/// cuBLAS has no product for our integer dtypes.
__global__ void integer_gemm_kernel(IntegerMatrices a, IntegerMatrices b, Elements out, Int count,
                                    Int m, Int n, Int depth) {
  const Int i = thread_number();
  if (i >= count) return;
  const Int item = i / n / m;
  const Int row = i / n % m;
  const Int column = i % n;
  math::Wrapping<Int> total = 0;
#pragma unroll 1
  for (Int k = 0; k < depth; ++k) {
    total += math::Wrapping<Int>(a.at(item, row, k)) * b.at(item, k, column);
  }
  out.store(i, static_cast<Int>(total));
}

}  // namespace

bool suits_blas(const View& matrix) {
  return runs_along(as_batch(matrix), 2) || runs_along(as_batch(matrix), 1);
}

void Gpu::gemm(const View& a, const View& b, const View& out) {
  const Int m = out.shape[1];
  const Int n = out.shape[2];
  const Int depth = a.shape[2];
  if (depth == 0) return fill(0, out);
  if (!is_floating_point(out.dtype)) {
    return launch(*this, integer_gemm_kernel, threads_for(out.numel()), a, b, out, out.numel(), m,
                  n, depth);
  }
  blas_product(a, b, out, 1, 0);
}

void Gpu::blas_product(const View& a, const View& b, const View& out, double alpha, double beta) {
  if (!runs_along(as_batch(out), 2)) {
    return blas_product(transposes(as_batch(b)), transposes(as_batch(a)), transposes(as_batch(out)),
                        alpha, beta);
  }
  // A row-major product is the column-major product of the transposes, in the other order.
  const BlasOperand left(*this, as_batch(b));
  const BlasOperand right(*this, as_batch(a));
  const BlasOperand result(*this, as_batch(out));
  const Shape& shape = result.view.shape;
  const cudaDataType type = blas_type(out.dtype);
  const cublasComputeType_t sums = out.dtype == float64 ? CUBLAS_COMPUTE_64F
                                   : out.dtype == float32 && allow_tf32_
                                       ? CUBLAS_COMPUTE_32F_FAST_TF32
                                       : CUBLAS_COMPUTE_32F;
  const StreamLock lock(*this);
  if (blas_ == nullptr) check_blas(cublasCreate(&blas_));
  // This mode leaves TF32 to the compute type, and never sums in half precision.
  check_blas(cublasSetMathMode(blas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  check_blas(cublasSetStream(blas_, lock.stream()));
  with_computed_floating_type(out.dtype, [&]<class C>(C) {
    const auto own_alpha = static_cast<C>(alpha);
    const auto own_beta = static_cast<C>(beta);
    check_blas(cublasGemmStridedBatchedEx_64(
        blas_, left.operation, right.operation, shape[2], shape[1], a.shape.back(), &own_alpha,
        left.view.data, type, left.leading, left.view.strides[0], right.view.data, type,
        right.leading, right.view.strides[0], &own_beta, out.data, type, result.leading,
        result.view.strides[0], shape[0], sums, CUBLAS_GEMM_DEFAULT));
  });
}

}  // namespace sievegrad::detail::gpu
