#pragma once

#include <sievegrad/autograd/detail/reads.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {

/// A Grouping that knows which terms are present.
class MaskedGrouping : public Grouping {
 public:
  MaskedGrouping(const Tensor& x, const Dims& dims, const Shape& shape)
      : Grouping(x, dims, shape), present_(x.is_masked() ? terms(mask_of(x)) : Array()) {}

  /// The mask of the terms, which is undefined for a plain tensor.
  const Array& present() const { return present_; }

  // For each group, over its present terms. These take float32, float64 and int64.
  Array sum(const Array& terms) const;
  Array product(const Array& terms) const;
  /// Not differentiable.
  Array extreme(ReduceOp op, const Array& terms) const;
  Array counts() const;
  Array any_present() const;
  /// The way from the terms to their groups.
  route::Step reduction() const {
    return is_sparse() ? route::SegmentSum{map_} : route::Step(route::Sum{dims_});
  }

 private:
  Array present_;
};

}  // namespace sievegrad::detail
