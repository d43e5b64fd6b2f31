// The calls into cuBLAS that the module makes, with its column-major reading of the arguments.

#include <cublas_v2.h>
#include <simt.h>
#include <simt_matrices.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

namespace {

struct Operand {
  const void* data;
  bool transposed;
  std::int64_t leading;
  std::int64_t batch_stride;

  bool fits(std::int64_t rows, std::int64_t columns) const {
    return leading >= std::max<std::int64_t>(1, transposed ? columns : rows);
  }

  template <class T>
  T& at(std::int64_t item, std::int64_t row, std::int64_t column) const {
    if (transposed) std::swap(row, column);
    return static_cast<T*>(const_cast<void*>(data))[item * batch_stride + column * leading + row];
  }
};

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static char context;
  *handle = reinterpret_cast<cublasHandle_t>(&context);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t, cudaStream_t) { return CUBLAS_STATUS_SUCCESS; }
const char* cublasGetStatusString(cublasStatus_t) { return "the emulator refuses the arguments"; }

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t, cublasOperation_t transa, cublasOperation_t transb, std::int64_t m,
    std::int64_t n, std::int64_t k, const void* alpha, const void* A, cudaDataType,
    std::int64_t lda, long long strideA, const void* B, cudaDataType, std::int64_t ldb,
    long long strideB, const void* beta, void* C, cudaDataType Ctype, std::int64_t ldc,
    long long strideC, std::int64_t batchCount, cublasComputeType_t computeType, cublasGemmAlgo_t) {
  const Operand a{A, transa != CUBLAS_OP_N, lda, strideA};
  const Operand b{B, transb != CUBLAS_OP_N, ldb, strideB};
  const Operand c{C, false, ldc, strideC};
  if (!a.fits(m, k) || !b.fits(k, n) || !c.fits(m, n)) return CUBLAS_STATUS_INVALID_VALUE;
  const bool is_tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (is_tf32 && Ctype != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  simt::count_launch(std::array<const void*, 3>{A, B, C});
  const auto multiply = [&]<class T, class Sum>(T, Sum) {
    const auto read = [&](T element) {
      if (!is_tf32) return Sum(element);
      return Sum(std::bit_cast<float>(ptx::to_tf32(std::bit_cast<std::uint32_t>(float(element)))));
    };
    const Sum scale = *static_cast<const Sum*>(alpha);
    const Sum kept = *static_cast<const Sum*>(beta);
    std::vector<Sum> left(m * k), totals(m);
    for (std::int64_t item = 0; item < batchCount; ++item) {
      for (std::int64_t i = 0; i < m * k; ++i) left[i] = read(a.at<T>(item, i % m, i / m));
      for (std::int64_t column = 0; column < n; ++column) {
        std::ranges::fill(totals, 0);
        for (std::int64_t p = 0; p < k; ++p) {
          const Sum factor = read(b.at<T>(item, p, column));
          for (std::int64_t row = 0; row < m; ++row) totals[row] += left[p * m + row] * factor;
        }
        for (std::int64_t row = 0; row < m; ++row) {
          T& out = c.at<T>(item, row, column);
          out = T(scale * totals[row] + (kept == 0 ? 0 : kept * Sum(out)));
        }
      }
    }
    return CUBLAS_STATUS_SUCCESS;
  };
  if (Ctype == CUDA_R_16F) return multiply(__half{}, float{});
  if (Ctype == CUDA_R_16BF) return multiply(__nv_bfloat16{}, float{});
  return Ctype == CUDA_R_32F ? multiply(float{}, float{}) : multiply(double{}, double{});
}
