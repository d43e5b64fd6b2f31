#pragma once

#include <cstring>

#include "support/checks.h"

namespace sievegrad::test {

/// The same type, pattern, mask and bits. It tells -0 from 0, and NaN equals itself.
inline testing::AssertionResult same_bits(const Tensor& a, const Tensor& b) {
  const Tensors first = to_parts(a.detach().to(cpu)).tensors;
  const Tensors second = to_parts(b.detach().to(cpu)).tensors;
  bool same = a.layout() == b.layout() && a.shape() == b.shape() && first.size() == second.size();
  for (std::size_t i = 0; same && i < first.size(); ++i) {
    const Tensor x = first[i].contiguous();
    const Tensor y = second[i].contiguous();
    same = x.shape() == y.shape() && x.dtype() == y.dtype() &&
           (x.numel() == 0 ||
            std::memcmp(x.data_ptr(), y.data_ptr(), x.numel() * element_size(x.dtype())) == 0);
  }
  return same ? testing::AssertionSuccess() : testing::AssertionFailure() << a << "\nis not\n" << b;
}

}  // namespace sievegrad::test
