#pragma once

#include <sievegrad/kernels/generator.h>

namespace sievegrad::detail {

/// Where a thread's next random numbers come from.
struct DrawPoint {
  RngState state;
  /// The seed under a PerRankRandomGuard, and whether there is one.
  std::uint64_t seed_of_rank = 0;
  bool is_per_rank = false;
};

DrawPoint next_draw();

/// While it lives, this thread draws the numbers that followed `start` again. No generator moves.
class RepeatedDraws {
 public:
  explicit RepeatedDraws(const DrawPoint& start);
  RepeatedDraws(const RepeatedDraws&) = delete;
  RepeatedDraws& operator=(const RepeatedDraws&) = delete;
  ~RepeatedDraws();

 private:
  DrawPoint next_;
  PerRankRandomGuard per_rank_;
  DrawPoint* outer_point_;
  Generator* outer_generator_;
};

}  // namespace sievegrad::detail
