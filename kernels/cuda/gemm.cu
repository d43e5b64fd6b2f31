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

/// The transposes of a batch of matrices, as column-major cuBLAS reads them. They are copied only
/// if neither their rows nor their columns are runs of memory.
struct BlasOperand {
  BlasOperand(Gpu& gpu, const View& matrices) : view(matrices) {
    if (!runs_along(2) && !runs_along(1)) {
      packed = converted(gpu, matrices, matrices.dtype);
      view = packed.view();
    }
    const Int run = runs_along(2) ? 2 : 1;
    operation = run == 2 ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading = view.shape[3 - run] == 1 ? view.shape[run] : view.strides[3 - run];
  }

  bool runs_along(Int dim) const {
    return (view.shape[dim] == 1 || view.strides[dim] == 1) &&
           (view.shape[3 - dim] == 1 || view.strides[3 - dim] >= view.shape[dim]);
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

void Gpu::gemm(const View& a, const View& b, const View& out) {
  const Int m = out.shape[1];
  const Int n = out.shape[2];
  const Int depth = a.shape[2];
  if (depth == 0) return fill(0, out);
  if (!is_floating_point(out.dtype)) {
    return launch(*this, integer_gemm_kernel, threads_for(out.numel()), a, b, out, out.numel(), m,
                  n, depth);
  }
  // A row-major product is the column-major product of the transposes, in the other order.
  const BlasOperand left(*this, b);
  const BlasOperand right(*this, a);
  const cudaDataType type = blas_type(out.dtype);
  const StreamLock lock(*this);
  if (blas_ == nullptr) check_blas(cublasCreate(&blas_));
  // With the plain compute types this mode neither uses TF32 nor sums in half precision.
  check_blas(cublasSetMathMode(blas_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  check_blas(cublasSetStream(blas_, lock.stream()));
  with_computed_floating_type(out.dtype, [&]<class C>(C zero) {
    const C one = 1;
    check_blas(cublasGemmStridedBatchedEx_64(
        blas_, left.operation, right.operation, n, m, depth, &one, left.view.data, type,
        left.leading, left.view.strides[0], right.view.data, type, right.leading,
        right.view.strides[0], &zero, out.data, type, n, m * n, out.shape[0],
        out.dtype == float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  });
}

}  // namespace sievegrad::detail::gpu
