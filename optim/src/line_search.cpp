#include "line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sievegrad::detail {
namespace {

/// The minimum of the cubic that has both points' losses and slopes, within [low, high]. If there
/// is none, it is the middle of that range.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double low, double high) {
  if (a.length > b.length) return cubic_minimum(b, a, low, high);
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const double minimum =
      b.length - (b.length - a.length) * ((b.slope + root - bend) / (b.slope - a.slope + 2 * root));
  return std::isnan(minimum) ? (low + high) / 2 : std::clamp(minimum, low, high);
}

class WolfeSearch {
 public:
  WolfeSearch(const std::function<LinePoint(double)>& point_at, const LinePoint& start,
              double scale, Int retries)
      : point_at_(point_at), start_(start), scale_(scale), retries_(retries) {}

  /// Lengthens the step until it is acceptable, or two points enclose one that is.
  LinePoint from(double first_length) {
    LinePoint earlier = start_;
    LinePoint latest = point_at_(first_length);
    while (retried_ < retries_) {
      if (!decreases_enough(latest) || (retried_ > 1 && latest.loss >= earlier.loss))
        return zoom(earlier, latest);
      if (is_flat_enough(latest)) return latest;
      if (latest.slope >= 0) return zoom(earlier, latest);
      const double length =
          cubic_minimum(earlier, latest, latest.length + 0.01 * (latest.length - earlier.length),
                        10 * latest.length);
      earlier = std::exchange(latest, retry(length));
    }
    return latest.loss < start_.loss ? latest : start_;
  }

 private:
  LinePoint retry(double length) {
    ++retried_;
    return point_at_(length);
  }
  /// A loss that is NaN does not, so the search backs away from it.
  bool decreases_enough(const LinePoint& point) const {
    return point.loss <= start_.loss + 1e-4 * point.length * start_.slope;
  }
  bool is_flat_enough(const LinePoint& point) const {
    return std::abs(point.slope) <= -0.9 * start_.slope;
  }

  /// Narrows the range between two points, of which `best` is kept the one of the lower loss.
  LinePoint zoom(LinePoint best, LinePoint other) {
    bool was_near_end = false;
    while (true) {
      if (other.loss < best.loss) std::swap(best, other);
      const double low = std::min(best.length, other.length);
      const double high = std::max(best.length, other.length);
      if (retried_ >= retries_ || (high - low) * scale_ < 1e-9) return best;
      double length = cubic_minimum(best, other, low, high);
      // A point near an end narrows the range little, so there may not be two such in a row.
      const double margin = 0.1 * (high - low);
      const bool is_near_end = std::min(high - length, length - low) < margin;
      const bool must_move = is_near_end && (was_near_end || length >= high || length <= low);
      if (must_move) length = high - length < length - low ? high - margin : low + margin;
      was_near_end = is_near_end && !must_move;

      LinePoint point = retry(length);
      if (!decreases_enough(point) || point.loss >= best.loss) {
        other = point;
        continue;
      }
      if (is_flat_enough(point)) return point;
      if (point.slope * (other.length - best.length) >= 0) other = best;
      best = point;
    }
  }

  const std::function<LinePoint(double)>& point_at_;
  const LinePoint& start_;
  double scale_;
  Int retries_;
  Int retried_ = 0;
};

}  // namespace

LinePoint strong_wolfe_search(const std::function<LinePoint(double)>& point_at,
                              const LinePoint& start, double first_length, double scale,
                              Int retries) {
  return WolfeSearch(point_at, start, scale, retries).from(first_length);
}

}  // namespace sievegrad::detail
