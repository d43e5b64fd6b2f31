#pragma once

#include "csr_matrix.h"

namespace sievegrad::detail {

/// An order of the rows that gives the diagonal the largest product, and scales under which that
/// diagonal has magnitude 1 and no entry has more (Duff and Koster, 2001).
struct Matching {
  std::vector<int> row_of_column;
  std::vector<double> row_scales;
  std::vector<double> column_scales;
};

/// Refuses a matrix whose diagonal holds a zero in every order, since it is singular.
Matching weighted_matching(const CsrView& matrix);

}  // namespace sievegrad::detail
