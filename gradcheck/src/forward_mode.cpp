// Checks forward mode against a backward that has been checked. For a seed w and a direction v,
// w·(J v) must be (Jᵀw)·v. Where it is not, the entries are halved, and the last one is judged by
// its numerical slopes.

#include <algorithm>

#include "stages.h"

namespace sievegrad::detail {
namespace {

constexpr std::size_t most_wrong_tangents = 10;

class TangentProbe {
 public:
  TangentProbe(const FlatFunction& f, std::mt19937_64& random) : f_(f), seed_(f.value().size()) {
    for (std::size_t i = 0; i < seed_.size(); ++i) {
      seed_[i] = std::isfinite(f.value()[i]) ? random_weight(random) : 0;
    }
    gradient_ = f.gradient(seed_);
    // Each entry adds about 1 to the product, so that a steep one cannot hide a flat one.
    const double typical = typical_size(gradient_);
    for (Int j = 0; j < std::ssize(gradient_); ++j) {
      const double size = std::abs(gradient_[j]);
      const bool is_telling = std::isfinite(size) && !f.is_negligible(j, size);
      direction_.push_back(random_weight(random) / (is_telling ? size : typical > 0 ? typical : 1));
    }
  }

  bool agrees_on(Int begin, Int end) const {
    Numbers direction(direction_.size());
    long double difference = 0;
    for (Int j = begin; j < end; ++j) {
      direction[j] = direction_[j];
      difference += gradient_[j] * direction[j];
    }
    const Numbers tangent = f_.tangent(direction);
    for (std::size_t i = 0; i < seed_.size(); ++i) {
      if (seed_[i] != 0) difference -= seed_[i] * tangent[i];
    }
    return std::abs(difference) <= f_.tolerances().rtol / 10;
  }

 private:
  const FlatFunction& f_;
  Numbers seed_;
  Numbers gradient_;
  Numbers direction_;
};

void judge_tangent(const FlatFunction& f, Int variable, Findings& findings) {
  Numbers direction(f.point().size());
  direction[variable] = 1;
  std::vector<Claim> claims;
  double largest = 0;
  for (const double slope : f.tangent(direction)) {
    claims.push_back({std::ssize(claims), slope});
    largest = std::max(largest, std::abs(slope));
  }
  judge(
      f, variable, largest, [&](const Column&) { return claims; }, findings);
}

}  // namespace

void check_forward_mode(const FlatFunction& f, std::uint64_t seed, Findings& findings) {
  std::mt19937_64 random(seed);
  const std::array probes{TangentProbe(f, random), TangentProbe(f, random)};
  std::vector<std::pair<Int, Int>> ranges{{0, std::ssize(f.point())}};
  while (!ranges.empty() && findings.mismatches.size() < most_wrong_tangents) {
    const Int begin = ranges.back().first;
    const Int end = ranges.back().second;
    ranges.pop_back();
    const auto agrees = [&](const TangentProbe& probe) { return probe.agrees_on(begin, end); };
    if (std::ranges::all_of(probes, agrees)) continue;
    if (end - begin == 1) {
      judge_tangent(f, begin, findings);
    } else {
      ranges.emplace_back((begin + end) / 2, end);
      ranges.emplace_back(begin, (begin + end) / 2);
    }
  }
}

}  // namespace sievegrad::detail
