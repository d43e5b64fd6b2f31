#pragma once

#include <functional>

#include "csr_matrix.h"

namespace sievegrad::detail {

/// An estimate of A^-1 R, or of A^-T R, for a float64 R of [rows, columns] on the matrix's device.
using ApproximateInverse = std::function<Array(const Array& r, bool transposed)>;

// With `symmetric`, these two take the matrix to be so, and are themselves symmetric and positive
// definite even where it is indefinite.

/// Factorises on the host, dropping small entries, and substitutes on the matrix's device.
ApproximateInverse incomplete_lu(const CsrMatrix& matrix, bool symmetric);

/// One V-cycle of smoothed aggregation. `matrix` is block-diagonal, with blocks of `side` rows.
/// `near_null_space` is undefined, or has `side` rows.
ApproximateInverse multigrid(const CsrMatrix& matrix, Int side, bool symmetric,
                             const Array& near_null_space);

}  // namespace sievegrad::detail
