#pragma once

#include <sievegrad/kernels/detail/backend.h>

#include <vector>

namespace sievegrad::detail {

/// While it lives, this thread first draws the `keys` again, for which no generator moves. The keys
/// of any further draws are added to the list.
class RepeatedDraws {
 public:
  explicit RepeatedDraws(std::vector<RandomKey>& keys);
  RepeatedDraws(const RepeatedDraws&) = delete;
  RepeatedDraws& operator=(const RepeatedDraws&) = delete;
  ~RepeatedDraws();

  RandomKey next();

 private:
  std::vector<RandomKey>& keys_;
  std::size_t drawn_ = 0;
  RepeatedDraws* outer_;
};

}  // namespace sievegrad::detail
