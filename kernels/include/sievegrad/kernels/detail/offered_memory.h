#pragma once

#include <sievegrad/core/detail/array.h>

namespace sievegrad::detail::compute {

/// Lets results land in memory that a host program has allocated for them. While it lives, this
/// thread's first new array with the count of elements, dtype and device of one of the contiguous
/// `blocks` lies in that block. An intermediate may come first, so the caller checks where its
/// results are.
class OfferedMemory {
 public:
  explicit OfferedMemory(std::vector<Array> blocks);
  OfferedMemory(const OfferedMemory&) = delete;
  OfferedMemory& operator=(const OfferedMemory&) = delete;
  ~OfferedMemory();

 private:
  std::vector<Array> blocks_;
  std::vector<Array>* outer_;
};

}  // namespace sievegrad::detail::compute
