#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

#include "inverse.h"

namespace sievegrad::detail {
namespace {

class Triangular final : public Inverse {
 public:
  Triangular(Pattern matrix, Array values, bool upper)
      : matrix_(std::move(matrix)), values_(std::move(values)), upper_(upper) {
    const Int side = matrix_.rows();
    const Array diagonal = compute::gather(
        values_, find_keys(keys(matrix_), compute::iota(side, values_.device()) * (side + 1)));
    if (const Int row = first_true(compute::compare(CompareOp::Equal, diagonal, 0)); row >= 0) {
      fail<linalg::LinAlgError>(
          "the matrix is singular: its diagonal is zero or unstored in row {}.", row);
    }
  }

  Array apply(const Array& b, bool transposed, const Array& /*guess*/) const override {
    return compute::solve_triangular(transposed ? matrix_.transposed() : matrix_, values_,
                                     upper_ != transposed, b);
  }

 private:
  Pattern matrix_;
  Array values_;
  bool upper_;
};

}  // namespace

std::shared_ptr<const Inverse> triangular_inverse(const Pattern& matrix, const Array& values,
                                                  bool upper) {
  return std::make_shared<Triangular>(matrix, values, upper);
}

}  // namespace sievegrad::detail
