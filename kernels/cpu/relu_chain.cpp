#include "cpu_backend.h"
#include "simd/band_loops.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

/// One that is in panels has the steps of a panel, and the columns of them all.
Matrix whole_matrix(const View& x) {
  if (x.data == nullptr) return {};
  Matrix matrix = Matrix::of(x);
  if (x.shape.size() == 3) matrix.columns *= x.shape[0];
  return matrix;
}

InPanels panels_of(const View& x, bool is_rectified) {
  if (x.shape.size() != 3) return {};
  return {x.shape[1] * x.shape[2] * element_size(x.dtype), is_rectified};
}

}  // namespace

Int CpuBackend::panel_width(DType dtype) {
  return band_vectors * register_budget(dtype == float64 ? float64 : float32).lanes;
}

bool CpuBackend::supports(const ChainedLayer& problem) {
  if (problem.dtype != float32 && problem.dtype != float64) return false;
  const SparseProduct product{StripResult::Sums,
                              problem.dtype,
                              {problem.pattern},
                              {nullptr, problem.pattern.columns, problem.batch}};
  return problem.batch > 1 && problem.panel_width % register_budget(problem.dtype).lanes == 0 &&
         problem.panel_width * element_size(problem.dtype) % offset_unit == 0 &&
         suits_bands_both_ways(product) && !is_nearly_full(product) && !is_narrow(product);
}

void CpuBackend::chained_spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y,
                              bool with_relu) {
  multiply_chained({.result = StripResult::Sums,
                    .dense_dtype = x.dtype,
                    .matrix = a,
                    .gathered = whole_matrix(x),
                    .bias = bias,
                    .sums = whole_matrix(y),
                    .gathered_panels = panels_of(x, with_relu),
                    .sums_panels = panels_of(y, false)});
}

void CpuBackend::chained_spmm_backward(const SparseMatrix& a, const View& x, const View& dy,
                                       const View& dvalues, const View& dx) {
  using enum StripResult;
  multiply_chained({.result = dvalues.data == nullptr ? Sums
                              : dx.data == nullptr    ? Dots
                                                      : Both,
                    .dense_dtype = x.dtype,
                    .matrix = {a.pattern, a.values, true},
                    .gathered = whole_matrix(dy),
                    .sums = whole_matrix(dx),
                    .own = whole_matrix(x),
                    .dots = dvalues.data,
                    .gathered_panels = panels_of(dy, false),
                    .sums_panels = panels_of(dx, false),
                    .own_panels = panels_of(x, true)});
}

}  // namespace sievegrad::detail::tuned
