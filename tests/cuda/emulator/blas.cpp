// The calls into cuBLAS that the module makes, with its column-major reading of the arguments.

#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>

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
    long long strideC, std::int64_t batchCount, cublasComputeType_t, cublasGemmAlgo_t) {
  const Operand a{A, transa != CUBLAS_OP_N, lda, strideA};
  const Operand b{B, transb != CUBLAS_OP_N, ldb, strideB};
  const Operand c{C, false, ldc, strideC};
  if (!a.fits(m, k) || !b.fits(k, n) || !c.fits(m, n)) return CUBLAS_STATUS_INVALID_VALUE;
  const auto multiply = [&]<class T, class Sum>(T, Sum) {
    if (*static_cast<const Sum*>(beta) != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
    for (std::int64_t i = 0; i < batchCount * m * n; ++i) {
      const std::int64_t item = i / m / n;
      const std::int64_t column = i / m % n;
      Sum total = 0;
      for (std::int64_t p = 0; p < k; ++p) {
        total += Sum(a.at<T>(item, i % m, p)) * Sum(b.at<T>(item, p, column));
      }
      c.at<T>(item, i % m, column) = T(*static_cast<const Sum*>(alpha) * total);
    }
    return CUBLAS_STATUS_SUCCESS;
  };
  if (Ctype == CUDA_R_16F) return multiply(__half{}, float{});
  if (Ctype == CUDA_R_16BF) return multiply(__nv_bfloat16{}, float{});
  return Ctype == CUDA_R_32F ? multiply(float{}, float{}) : multiply(double{}, double{});
}
