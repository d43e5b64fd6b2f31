#pragma once

// The values of a matrix on their way from a file, so that none is rounded or wrapped unasked.

#include "line_reader.h"

namespace sievegrad::detail {

/// Numbers from text. Those meant for an integer dtype stay integers, since float64 would round
/// them above 2^53.
class ValueList {
 public:
  explicit ValueList(DType wanted) : is_whole_(!is_floating_point(wanted) && wanted != boolean) {}

  void add(const Lines& lines, std::string_view text);
  /// int64 or float64.
  Tensor to_tensor() const;

 private:
  bool is_whole_;
  std::vector<Int> integers_;
  std::vector<double> reals_;
};

/// Calls `build`, which makes a sparse tensor of values and sums their duplicates, so that it sums
/// in int64 or float64. The result may have that dtype. A sum that does not fit it is refused.
Tensor with_widened_sums(const Tensor& values, const std::function<Tensor(const Tensor&)>& build);

[[noreturn]] void refuse_sum(DType dtype);

/// Rounding is allowed, but a number that would become infinite, or is none of an integer dtype's,
/// is refused.
Tensor checked_cast(const Tensor& x, DType dtype);

}  // namespace sievegrad::detail
