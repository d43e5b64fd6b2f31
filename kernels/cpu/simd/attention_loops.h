#pragma once

#include "loops.h"

namespace sievegrad::detail::tuned {

/// A tile of attention's scores, with a row for each key and a column for each query. The softmax
/// then runs down the columns, and never across a vector's lanes. Rows hold whole vectors, and so
/// do the arrays that have a number for each query.
struct ScoreTile {
  Int keys;
  Int queries;
  Panel scores;  ///< They become the weights, after dropout.
  Panel kept;    ///< Dropout's factors. Without data, all are 1.
  void* tops;    ///< Each query's largest score.
  /// Forward keeps each query's sum of exp(score - top) here, and backward reads its reciprocal.
  void* totals;
  // Forward alone has these. It rescales the rows of `sums` where a top rises.
  Panel sums{};
  Int value_width = 0;
  // Backward alone has these.
  Panel slopes{};  ///< The weights' gradients, which become those of the dots before `scale`.
  const void* centres = nullptr;
  double scale = 1;
};

using ScoreLoop = void (*)(const ScoreTile& tile);
ScoreLoop score_loop(DType dtype, bool gradient);

}  // namespace sievegrad::detail::tuned
