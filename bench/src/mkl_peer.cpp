#include <mkl_spblas.h>

#include <stdexcept>
#include <string>

#include "layer_step.h"

namespace sievegrad::bench {
namespace {

void check_mkl(sparse_status_t status) {
  if (status != SPARSE_STATUS_SUCCESS) {
    throw std::runtime_error("MKL failed with status " + std::to_string(status));
  }
}

}  // namespace

std::function<void()> mkl_csr_product(const CsrProduct& p) {
  constexpr matrix_descr general{SPARSE_MATRIX_TYPE_GENERAL, SPARSE_FILL_MODE_FULL,
                                 SPARSE_DIAG_NON_UNIT};
  constexpr sparse_operation_t plain = SPARSE_OPERATION_NON_TRANSPOSE;
  constexpr int expected_calls = 100'000;
  sparse_matrix_t handle = nullptr;
  check_mkl(mkl_sparse_s_create_csr(&handle, SPARSE_INDEX_BASE_ZERO, p.m, p.k, p.offsets,
                                    p.offsets + 1, p.indices, p.values));
  const std::shared_ptr<sparse_matrix> a(handle, mkl_sparse_destroy);
  check_mkl(
      mkl_sparse_set_mm_hint(handle, plain, general, SPARSE_LAYOUT_ROW_MAJOR, p.n, expected_calls));
  check_mkl(mkl_sparse_optimize(handle));
  return [=] {
    check_mkl(mkl_sparse_s_mm(plain, 1, a.get(), general, SPARSE_LAYOUT_ROW_MAJOR, p.b, p.n, p.n, 0,
                              p.c, p.n));
  };
}

}  // namespace sievegrad::bench
