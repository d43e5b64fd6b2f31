#pragma once

namespace sievegrad::detail {

/// While one lives, this process draws as that rank under a PerRankRandomGuard. The rank is no part
/// of the generator's state, so every rank may seed alike, or resume from one checkpoint.
class RandomRank {
 public:
  explicit RandomRank(int rank);
  RandomRank(const RandomRank&) = delete;
  RandomRank& operator=(const RandomRank&) = delete;
  ~RandomRank();
};

}  // namespace sievegrad::detail
