// The calls into cuSPARSE that need a GPU. Descriptors are the real library's, which checks them.

#include <cusparse.h>
#include <simt.h>

#include <array>
#include <cstdint>
#include <set>
#include <vector>

namespace {

constexpr std::size_t buffer_bytes = 64;

struct Csr {
  explicit Csr(cusparseConstSpMatDescr_t matrix) {
    cusparseIndexBase_t base{};
    status = cusparseConstCsrGet(matrix, &rows, &columns, &stored, &offsets, &indices, &values,
                                 &index_type, &index_type, &base, &type);
  }

  bool is_usable() const {
    const auto is_aligned = [](const void* data) {
      return reinterpret_cast<std::uintptr_t>(data) % 16 == 0;
    };
    return status == CUSPARSE_STATUS_SUCCESS && stored > 0 && is_aligned(offsets) &&
           is_aligned(indices) && is_aligned(values);
  }

  std::int64_t start(std::int64_t row) const { return read(offsets, row); }
  std::int64_t column(std::int64_t k) const { return read(indices, k); }
  std::int64_t read(const void* array, std::int64_t i) const {
    return index_type == CUSPARSE_INDEX_32I ? static_cast<const std::int32_t*>(array)[i]
                                            : static_cast<const std::int64_t*>(array)[i];
  }

  cusparseStatus_t status;
  std::int64_t rows = 0, columns = 0, stored = 0;
  const void *offsets = nullptr, *indices = nullptr, *values = nullptr;
  cusparseIndexType_t index_type = CUSPARSE_INDEX_32I;
  cudaDataType type{};
};

struct Dense {
  explicit Dense(cusparseConstDnMatDescr_t matrix) {
    cudaDataType type{};
    cusparseConstDnMatGet(matrix, &rows, &columns, &leading, &values, &type, &order);
  }

  double& at(std::int64_t row, std::int64_t column) const {
    if (order == CUSPARSE_ORDER_ROW) std::swap(row, column);
    return static_cast<double*>(const_cast<void*>(values))[column * leading + row];
  }

  std::int64_t rows = 0, columns = 0, leading = 0;
  const void* values = nullptr;
  cusparseOrder_t order = CUSPARSE_ORDER_ROW;
};

cusparseStatus_t valid_if(bool condition) {
  return condition ? CUSPARSE_STATUS_SUCCESS : CUSPARSE_STATUS_INVALID_VALUE;
}

/// A null buffer asks for its size. A real one is written to, so that ASan sees if it is gone.
void use_buffer(std::size_t* bytes, void* buffer) {
  if (buffer == nullptr) *bytes = buffer_bytes;
  if (buffer != nullptr) static_cast<char*>(buffer)[buffer_bytes - 1] = 0;
}

}  // namespace

struct cusparseSpSMDescr {
  void* buffer = nullptr;
};

struct cusparseSpGEMMDescr {
  std::int64_t terms = 0;
  std::vector<std::int32_t> offsets{0}, indices;
  void* buffer = nullptr;
};

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  static char context;
  *handle = reinterpret_cast<cusparseHandle_t>(&context);
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t, cudaStream_t) { return valid_if(true); }

cusparseStatus_t cusparseSpSM_createDescr(cusparseSpSMDescr_t* descr) {
  *descr = new cusparseSpSMDescr;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpSM_destroyDescr(cusparseSpSMDescr_t descr) {
  delete descr;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpSM_bufferSize(cusparseHandle_t, cusparseOperation_t, cusparseOperation_t,
                                         const void*, cusparseConstSpMatDescr_t matA,
                                         cusparseConstDnMatDescr_t matB, cusparseDnMatDescr_t matC,
                                         cudaDataType computeType, cusparseSpSMAlg_t,
                                         cusparseSpSMDescr_t, std::size_t* bufferSize) {
  use_buffer(bufferSize, nullptr);
  const Csr a(matA);
  return valid_if(a.is_usable() && a.type == computeType && a.rows == Dense(matB).rows &&
                  a.columns == Dense(matC).rows && Dense(matB).columns == Dense(matC).columns);
}

cusparseStatus_t cusparseSpSM_analysis(cusparseHandle_t, cusparseOperation_t, cusparseOperation_t,
                                       const void*, cusparseConstSpMatDescr_t,
                                       cusparseConstDnMatDescr_t, cusparseDnMatDescr_t,
                                       cudaDataType, cusparseSpSMAlg_t,
                                       cusparseSpSMDescr_t spsmDescr, void* externalBuffer) {
  spsmDescr->buffer = externalBuffer;
  return valid_if(externalBuffer != nullptr);
}

cusparseStatus_t cusparseSpSM_solve(cusparseHandle_t, cusparseOperation_t, cusparseOperation_t,
                                    const void* alpha, cusparseConstSpMatDescr_t matA,
                                    cusparseConstDnMatDescr_t matB, cusparseDnMatDescr_t matC,
                                    cudaDataType, cusparseSpSMAlg_t,
                                    cusparseSpSMDescr_t spsmDescr) {
  if (spsmDescr->buffer == nullptr) return CUSPARSE_STATUS_INVALID_VALUE;
  use_buffer(nullptr, spsmDescr->buffer);
  const Csr a(matA);
  const Dense b(matB);
  const Dense x(matC);
  simt::count_launch(std::array<const void*, 3>{a.offsets, a.indices, a.values});
  cusparseFillMode_t fill_mode{};
  cusparseSpMatGetAttribute(matA, CUSPARSE_SPMAT_FILL_MODE, &fill_mode, sizeof(fill_mode));
  const bool upper = fill_mode == CUSPARSE_FILL_MODE_UPPER;
  for (std::int64_t i = 0; i < a.rows * b.columns; ++i) {
    const std::int64_t row = upper ? a.rows - 1 - i / b.columns : i / b.columns;
    const std::int64_t j = i % b.columns;
    double rest = *static_cast<const double*>(alpha) * b.at(row, j);
    double diagonal = 0;
    for (std::int64_t k = a.start(row); k < a.start(row + 1); ++k) {
      const double value = static_cast<const double*>(a.values)[k];
      if (a.column(k) == row) diagonal = value;
      if (upper ? a.column(k) > row : a.column(k) < row) rest -= value * x.at(a.column(k), j);
    }
    x.at(row, j) = rest / diagonal;
  }
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpGEMM_createDescr(cusparseSpGEMMDescr_t* descr) {
  *descr = new cusparseSpGEMMDescr;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpGEMM_destroyDescr(cusparseSpGEMMDescr_t descr) {
  delete descr;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpGEMM_workEstimation(
    cusparseHandle_t, cusparseOperation_t, cusparseOperation_t, const void*,
    cusparseConstSpMatDescr_t matA, cusparseConstSpMatDescr_t matB, const void*,
    cusparseSpMatDescr_t, cudaDataType, cusparseSpGEMMAlg_t, cusparseSpGEMMDescr_t spgemmDescr,
    std::size_t* bufferSize1, void* externalBuffer1) {
  const Csr a(matA);
  const Csr b(matB);
  if (!a.is_usable() || !b.is_usable() || a.columns != b.rows) return valid_if(false);
  use_buffer(bufferSize1, externalBuffer1);
  for (std::int64_t row = 0; externalBuffer1 != nullptr && row < a.rows; ++row) {
    std::set<std::int32_t> columns;
    for (std::int64_t k = a.start(row); k < a.start(row + 1); ++k) {
      for (std::int64_t m = b.start(a.column(k)); m < b.start(a.column(k) + 1); ++m) {
        columns.insert(static_cast<std::int32_t>(b.column(m)));
        ++spgemmDescr->terms;
      }
    }
    spgemmDescr->indices.insert(spgemmDescr->indices.end(), columns.begin(), columns.end());
    spgemmDescr->offsets.push_back(static_cast<std::int32_t>(spgemmDescr->indices.size()));
  }
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpGEMM_getNumProducts(cusparseSpGEMMDescr_t spgemmDescr,
                                               std::int64_t* num_prods) {
  *num_prods = spgemmDescr->terms;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpGEMM_estimateMemory(cusparseHandle_t, cusparseOperation_t,
                                               cusparseOperation_t, const void*,
                                               cusparseConstSpMatDescr_t, cusparseConstSpMatDescr_t,
                                               const void*, cusparseSpMatDescr_t, cudaDataType,
                                               cusparseSpGEMMAlg_t, cusparseSpGEMMDescr_t, float,
                                               std::size_t* bufferSize3, void* externalBuffer3,
                                               std::size_t* bufferSize2) {
  use_buffer(bufferSize3, externalBuffer3);
  if (externalBuffer3 != nullptr) use_buffer(bufferSize2, nullptr);
  return CUSPARSE_STATUS_SUCCESS;
}

namespace {

/// No call sets a descriptor's count of entries, so `cusparseSpMatGetSize` is a stand-in too.
thread_local std::int64_t latest_product_entries = 0;

}  // namespace

cusparseStatus_t cusparseSpGEMM_compute(cusparseHandle_t, cusparseOperation_t, cusparseOperation_t,
                                        const void*, cusparseConstSpMatDescr_t,
                                        cusparseConstSpMatDescr_t, const void*,
                                        cusparseSpMatDescr_t, cudaDataType, cusparseSpGEMMAlg_t,
                                        cusparseSpGEMMDescr_t spgemmDescr, std::size_t* bufferSize2,
                                        void* externalBuffer2) {
  spgemmDescr->buffer = externalBuffer2;
  if (externalBuffer2 != nullptr) simt::count_launch({});
  latest_product_entries = std::ssize(spgemmDescr->indices);
  return valid_if(*bufferSize2 == buffer_bytes && externalBuffer2 != nullptr);
}

cusparseStatus_t cusparseSpMatGetSize(cusparseConstSpMatDescr_t spMatDescr, std::int64_t* rows,
                                      std::int64_t* cols, std::int64_t* nnz) {
  const Csr matrix(spMatDescr);
  *rows = matrix.rows;
  *cols = matrix.columns;
  *nnz = latest_product_entries;
  return matrix.status;
}

cusparseStatus_t cusparseSpGEMM_copy(cusparseHandle_t, cusparseOperation_t, cusparseOperation_t,
                                     const void*, cusparseConstSpMatDescr_t,
                                     cusparseConstSpMatDescr_t, const void*,
                                     cusparseSpMatDescr_t matC, cudaDataType, cusparseSpGEMMAlg_t,
                                     cusparseSpGEMMDescr_t spgemmDescr) {
  use_buffer(nullptr, spgemmDescr->buffer);
  const Csr c(matC);
  const auto write = [](const std::vector<std::int32_t>& items, const void* target) {
    std::copy(items.begin(), items.end(), static_cast<std::int32_t*>(const_cast<void*>(target)));
  };
  write(spgemmDescr->offsets, c.offsets);
  write(spgemmDescr->indices, c.indices);
  return valid_if(c.index_type == CUSPARSE_INDEX_32I && c.values != nullptr);
}
