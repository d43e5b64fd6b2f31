// A probe moves all variables at once and compares one weighted sum of the outputs' changes with
// what backward predicts. The bound on their difference is the sum's own rounding error, not a
// share of its size, so one wrong entry stands out however many are right.

#include "fast_mode.h"

#include <cmath>
#include <set>

namespace sievegrad::detail {
namespace {

constexpr std::size_t most_mismatches = 10;
/// Searches in one probe that may end at an entry which turns out to be right.
constexpr int most_false_leads = 3;

/// What a probe's steps follow.
enum class Steps : std::uint8_t {
  OwnSize,
  TypicalSize,  ///< For tiny variables, whose own steps drown in rounding.
  Short,        ///< For large ones, in a function that bends within 1, as a sine does.
};

/// What the probes of one check have found.
struct Search {
  std::mt19937_64 random;
  std::vector<bool> seen;  ///< Whether a probe would have noticed the variable's gradient doubled.
  Findings findings{};
  std::set<Int> wrong{};
  double resolution = HUGE_VAL;

  bool is_done() const { return findings.mismatches.size() >= most_mismatches; }
};

/// Noisy outputs count less, so that they do not drown the others. With `lifts_quiet`, those of
/// tiny size count more, so that they are not drowned.
Numbers output_weights(const FlatFunction& f, bool lifts_quiet, std::mt19937_64& random) {
  const double usual = typical_size(f.noise());
  const double most = lifts_quiet ? 1 / std::pow(f.tolerances().unit, 2) : 1;
  Numbers weights;
  for (const double noise : f.noise()) {
    const double share = !std::isfinite(noise) ? 0 : noise == 0 ? 1 : std::min(usual / noise, most);
    weights.push_back(share * random_weight(random));
  }
  return weights;
}

/// The output at which a variable's column disagrees most, by halving.
Int worst_output(const FlatFunction& f, Int variable, const Numbers& weights,
                 const Numbers& slopes) {
  const auto error_of = [&](Int begin, Int end) {
    Numbers seed(weights.size());
    double numerical = 0;
    for (Int i = begin; i < end; ++i) {
      if (!std::isfinite(slopes[i])) continue;
      seed[i] = weights[i];
      numerical += weights[i] * slopes[i];
    }
    return f.gradient(seed)[variable] - numerical;
  };
  Int begin = 0;
  Int end = std::ssize(weights);
  for (double error = error_of(begin, end); end - begin > 1 && std::isfinite(error);) {
    const Int middle = begin + (end - begin) / 2;
    const double low = error_of(begin, middle);
    const bool goes_low = std::abs(low) >= std::abs(error - low);
    (goes_low ? end : begin) = middle;
    error = goes_low ? low : error - low;
  }
  return begin;
}

bool examine(const FlatFunction& f, Int variable, double step, const Numbers& weights,
             Search& search) {
  if (search.is_done() || search.wrong.contains(variable)) return true;
  const Int output = worst_output(f, variable, weights, Differences(f, variable, step).central);
  if (!judge(f, variable, {{output, f.row(output)[variable]}}, search.findings)) return false;
  search.wrong.insert(variable);
  return true;
}

class Probe {
 public:
  Probe(const FlatFunction& f, Steps steps, Search& search)
      : f_(f),
        search_(search),
        above_(f.point()),
        below_(f.point()),
        weights_(output_weights(f, steps != Steps::TypicalSize, search.random)) {
    for (Int j = 0; j < std::ssize(above_); ++j) {
      if (search.wrong.contains(j) || !std::isfinite(above_[j])) continue;
      const Tolerances& tolerances = f.tolerances();
      const double own = tolerances.eps * f.scale(j);
      const double size =
          steps == Steps::OwnSize ? own
          : steps == Steps::TypicalSize
              ? first_step(f, j)
              : std::min(own, std::max(tolerances.eps, 64 * tolerances.unit * f.scale(j)));
      const double step = size * random_weight(search.random);
      above_[j] = f.moved(j, step);
      below_[j] = f.moved(j, -step);
    }
  }

  /// False if kinks or the domain's edge left some of the Jacobian unseen.
  bool run() {
    const Numbers high = f_.at(above_);
    const Numbers low = f_.at(below_);
    const Int outputs = std::ssize(high);
    const Int rough = drop_rough_outputs(high, low);
    gradient_ = f_.gradient(weights_);
    for (Int j = 0; j < std::ssize(gradient_); ++j) {
      if (std::isfinite(gradient_[j])) continue;
      if (has_budget()) follow(j);
      gradient_[j] = 0;
      above_[j] = below_[j] = f_.point()[j];
      skips_some_ = true;
    }
    if (rough == outputs) return false;
    const double error = skips_some_ ? error_of(0, std::ssize(gradient_))
                                     : difference(high, low, 0, std::ssize(gradient_));
    set_bound(high, low);
    if (std::abs(error) > bound_) bisect(0, std::ssize(gradient_), error);
    const bool is_clear = false_leads_ < most_false_leads;
    const double unexplained = is_clear ? bound_ : std::max(bound_, std::abs(error));
    search_.resolution =
        std::min(search_.resolution, typical_term_ == 0 ? 0 : unexplained / typical_term_);
    for (Int j = 0; j < std::ssize(gradient_); ++j) {
      if (std::abs(term(j)) > unexplained || (gradient_[j] == 0 && is_clear))
        search_.seen[j] = true;
    }
    return rough == 0 && is_clear;
  }

 private:
  bool has_budget() const { return !search_.is_done() && false_leads_ < most_false_leads; }

  /// What backward predicts that one variable adds to the sum.
  double term(Int j) const {
    return std::isfinite(above_[j]) ? gradient_[j] * (above_[j] - below_[j]) : 0;
  }

  /// Those that bend sharply between the two points, or are not finite there.
  Int drop_rough_outputs(const Numbers& high, const Numbers& low) {
    Int rough = 0;
    for (std::size_t i = 0; i < high.size(); ++i) {
      const double bend = std::abs(high[i] - f_.value()[i] + (low[i] - f_.value()[i]));
      if (bend <= 0.1 * std::abs(high[i] - low[i]) + 4 * f_.noise()[i] && std::isfinite(bend))
        continue;
      weights_[i] = 0;
      ++rough;
    }
    return rough;
  }

  void set_bound(const Numbers& high, const Numbers& low) {
    Numbers terms(gradient_.size());
    for (Int j = 0; j < std::ssize(terms); ++j) terms[j] = term(j);
    long double noise = 0;  // Its range holds the square of any double.
    long double size = 0;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i] != 0 && high[i] != low[i])
        noise += std::pow(1.0L * weights_[i] * f_.noise()[i], 2);
    }
    for (const long double each : terms) size += each * each;
    const Tolerances& tolerances = f_.tolerances();
    const double truncation = 10 * tolerances.eps * tolerances.eps + 8 * tolerances.unit;
    bound_ = static_cast<double>(2 * std::sqrt(noise) + truncation * std::sqrt(size));
    typical_term_ = typical_size(std::move(terms));
  }

  double difference(const Numbers& high, const Numbers& low, Int begin, Int end) const {
    long double error = 0;
    for (std::size_t i = 0; i < high.size(); ++i) {
      if (weights_[i] != 0) error += weights_[i] * (high[i] - low[i]);
    }
    for (Int j = begin; j < end; ++j) error -= term(j);
    return static_cast<double>(error);
  }

  /// With just these variables moved.
  double error_of(Int begin, Int end) const {
    Numbers x = f_.point();
    std::copy(above_.begin() + begin, above_.begin() + end, x.begin() + begin);
    const Numbers high = f_.at(x);
    std::copy(below_.begin() + begin, below_.begin() + end, x.begin() + begin);
    const double error = difference(high, f_.at(x), begin, end);
    return std::isfinite(error) ? error : 0;
  }

  void follow(Int variable) {
    const double step = std::abs(above_[variable] - below_[variable]) / 2;
    if (!examine(f_, variable, step, weights_, search_)) ++false_leads_;
  }

  /// The worse half is always followed, since many small errors may add up to this one.
  void bisect(Int begin, Int end, double error) {
    if (!has_budget()) return;
    if (end - begin == 1) return follow(begin);
    const Int middle = begin + (end - begin) / 2;
    const double low = error_of(begin, middle);
    const double high = error - low;
    const bool low_is_worse = std::abs(low) >= std::abs(high);
    if (low_is_worse) bisect(begin, middle, low);
    if (!low_is_worse || std::abs(high) > bound_) bisect(middle, end, high);
    if (!low_is_worse && std::abs(low) > bound_) bisect(begin, middle, low);
  }

  const FlatFunction& f_;
  Search& search_;
  Numbers above_;
  Numbers below_;
  Numbers weights_;
  Numbers gradient_;
  bool skips_some_ = false;
  double bound_ = 0;
  double typical_term_ = 0;
  int false_leads_ = 0;
};

/// False if no probe saw all of the Jacobian.
bool probe(const FlatFunction& f, Search& search) {
  const bool first = Probe(f, Steps::OwnSize, search).run();
  if (search.is_done()) return true;
  const bool second = Probe(f, Steps::TypicalSize, search).run();
  return first ? second : Probe(f, Steps::Short, search).run();
}

bool has_finite(const Numbers& numbers) {
  return std::ranges::any_of(numbers, [](double y) { return std::isfinite(y); });
}

/// Probes leave out the kinks at zeros. There, a gradient should lie between those on either side,
/// so the zeros at which it lies furthest outside are examined.
void examine_zeros(const FlatFunction& f, Search& search) {
  if (std::ranges::count(f.point(), 0) == 0) return;
  const Numbers weights = output_weights(f, false, search.random);
  const Numbers centre = f.gradient(weights);
  std::array<Numbers, 2> sides;
  for (const int side : {0, 1}) {
    Numbers x = f.point();
    for (Int j = 0; j < std::ssize(x); ++j) {
      if (x[j] == 0) x[j] = f.moved(j, (2 * side - 1) * first_step(f, j));
    }
    sides[side] =
        has_finite(f.at(x)) ? FlatFunction(f.trip(), f.tolerances(), x).gradient(weights) : centre;
  }
  std::vector<std::pair<double, Int>> suspects;
  for (Int j = 0; j < std::ssize(centre); ++j) {
    const auto [low, high] = std::minmax(sides[0][j], sides[1][j]);
    const double excess = std::max(low - centre[j], centre[j] - high);
    if (f.point()[j] == 0 && excess > allowance(f.tolerances(), centre[j]))
      suspects.emplace_back(excess, j);
  }
  std::ranges::sort(suspects, std::greater());
  int false_leads = 0;
  for (const auto& [excess, j] : suspects) {
    if (search.is_done() || false_leads == most_false_leads) return;
    false_leads += examine(f, j, first_step(f, j), weights, search) ? 0 : 1;
  }
}

/// A point close by lies on none of the kinks that zeros and ties make.
void probe_nearby(const FlatFunction& f, Search& search) {
  const double distance = std::min(1e3 * f.tolerances().eps, 0.05);
  Numbers nearby = f.point();
  for (Int j = 0; j < std::ssize(nearby); ++j) {
    nearby[j] = f.moved(j, distance * f.scale(j) * std::abs(random_weight(search.random)));
  }
  if (!has_finite(f.at(nearby))) return;
  search.resolution = HUGE_VAL;
  probe(FlatFunction(f.trip(), f.tolerances(), nearby), search);
}

}  // namespace

Probing check_by_probes(const FlatFunction& f, std::uint64_t seed) {
  Search search{std::mt19937_64(seed), std::vector<bool>(f.point().size())};
  if (!probe(f, search)) {
    examine_zeros(f, search);
    if (search.wrong.empty()) probe_nearby(f, search);
  }
  search.findings.undecided =
      search.wrong.empty() ? std::count(search.seen.begin(), search.seen.end(), false) : 0;
  return {search.findings, search.resolution};
}

}  // namespace sievegrad::detail
