// What cuSPARSE does for us: triangular solves, and the pattern of a sparse x sparse product. It
// gets no empty and no transposed operand, and only aligned memory.
//
// A triangular solve analyses its matrix at each call.

#include <cusparse.h>

#include <memory>

#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;

void check_sparse(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  const std::string message = std::string("cuSPARSE failed: ") + cusparseGetErrorString(status);
  if (status == CUSPARSE_STATUS_ALLOC_FAILED || status == CUSPARSE_STATUS_INSUFFICIENT_RESOURCES) {
    throw OutOfMemoryError(message + ". Use smaller operands, or the cpu.");
  }
  throw DeviceError(message + ".");
}

/// `create` takes the address of the new descriptor, and then `arguments`.
template <class Descriptor, class... Parameters>
std::shared_ptr<Descriptor> describe(cusparseStatus_t (*create)(Descriptor**, Parameters...),
                                     auto destroy, auto... arguments) {
  Descriptor* descriptor = nullptr;
  check_sparse(create(&descriptor, arguments...));
  return {descriptor, destroy};
}

auto describe_csr(const CompressedRows& pattern, const void* values, cudaDataType type) {
  const cusparseIndexType_t index =
      pattern.index_dtype == int32 ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I;
  return describe(cusparseCreateCsr, cusparseDestroySpMat, pattern.rows, pattern.columns,
                  pattern.stored, const_cast<void*>(pattern.offsets),
                  const_cast<void*>(pattern.indices), const_cast<void*>(values), index, index,
                  CUSPARSE_INDEX_BASE_ZERO, type);
}

auto describe_columns(const View& columns) {
  return describe(cusparseCreateDnMat, cusparseDestroyDnMat, columns.shape[1], columns.shape[0],
                  columns.shape[1], columns.data, CUDA_R_64F, CUSPARSE_ORDER_COL);
}

/// Never null, since a null buffer asks for its size.
DeviceArray workspace(Gpu& gpu, std::size_t bytes) {
  return {gpu, uint8, std::max<Int>(static_cast<Int>(bytes), 1)};
}

}  // namespace

cusparseContext* Gpu::sparse_library(const StreamLock& lock) {
  if (sparse_ == nullptr) check_sparse(cusparseCreate(&sparse_));
  check_sparse(cusparseSetStream(sparse_, lock.stream()));
  return sparse_;
}

void Gpu::solve_triangular(const SparseMatrix& a, bool upper, const View& b, const View& x) {
  fill(0, x);
  const ByRows rows(*this, a, float64);
  const auto matrix = describe_csr(rows.pattern, rows.values, CUDA_R_64F);
  cusparseFillMode_t fill_mode = upper ? CUSPARSE_FILL_MODE_UPPER : CUSPARSE_FILL_MODE_LOWER;
  check_sparse(cusparseSpMatSetAttribute(matrix.get(), CUSPARSE_SPMAT_FILL_MODE, &fill_mode,
                                         sizeof(fill_mode)));
  const auto given = describe_columns(b);
  const auto wanted = describe_columns(x);
  const auto plan = describe(cusparseSpSM_createDescr, cusparseSpSM_destroyDescr);
  const auto call = [&](auto function, auto... rest) {
    constexpr double one = 1;
    const StreamLock lock(*this);
    check_sparse(function(sparse_library(lock), plain, plain, &one, matrix.get(), given.get(),
                          wanted.get(), CUDA_R_64F, CUSPARSE_SPSM_ALG_DEFAULT, plan.get(),
                          rest...));
  };
  std::size_t bytes = 0;
  call(cusparseSpSM_bufferSize, &bytes);
  const DeviceArray buffer = workspace(*this, bytes);
  call(cusparseSpSM_analysis, buffer.data());
  call(cusparseSpSM_solve);
}

void Gpu::spgemm_pattern(const CompressedRows& a, const CompressedRows& b, const View& offsets,
                         const IndexAllocator& make_indices) {
  const DeviceArray starts(*this, int32, offsets.shape);
  fill(0, starts.view());
  const DeviceArray ones(*this, float32, std::max(a.stored, b.stored));
  fill(1, ones.view());
  const auto left = describe_csr(a, ones.data(), CUDA_R_32F);
  const auto right = describe_csr(b, ones.data(), CUDA_R_32F);
  const auto product = describe_csr({a.rows, b.columns, 0, int32, starts.data()}, {}, CUDA_R_32F);
  const auto plan = describe(cusparseSpGEMM_createDescr, cusparseSpGEMM_destroyDescr);
  const auto call = [&](auto function, auto... rest) {
    constexpr float one = 1;
    constexpr float zero = 0;
    const StreamLock lock(*this);
    // The default algorithm needs far more memory.
    check_sparse(function(sparse_library(lock), plain, plain, &one, left.get(), right.get(), &zero,
                          product.get(), CUDA_R_32F, CUSPARSE_SPGEMM_ALG2, plan.get(), rest...));
  };
  std::size_t bytes = 0;
  call(cusparseSpGEMM_workEstimation, &bytes, nullptr);
  const DeviceArray for_counting = workspace(*this, bytes);
  call(cusparseSpGEMM_workEstimation, &bytes, for_counting.data());
  Int terms = 0;
  check_sparse(cusparseSpGEMM_getNumProducts(plan.get(), &terms));
  if (terms == 0) {
    make_indices(0);
    return fill(0, offsets);
  }

  constexpr float chunk_fraction = 1;  // Read by the third algorithm alone.
  std::size_t product_bytes = 0;
  call(cusparseSpGEMM_estimateMemory, chunk_fraction, &bytes, nullptr, nullptr);
  call(cusparseSpGEMM_estimateMemory, chunk_fraction, &bytes, workspace(*this, bytes).data(),
       &product_bytes);
  const DeviceArray for_product = workspace(*this, product_bytes);
  call(cusparseSpGEMM_compute, &product_bytes, for_product.data());

  CompressedRows found;
  check_sparse(cusparseSpMatGetSize(product.get(), &found.rows, &found.columns, &found.stored));
  const DeviceArray unused_values(*this, float32, found.stored);
  check_sparse(cusparseCsrSetPointers(product.get(), starts.data(), make_indices(found.stored),
                                      unused_values.data()));
  call(cusparseSpGEMM_copy);
  copy(starts.view(), offsets);
}

}  // namespace sievegrad::detail::gpu
