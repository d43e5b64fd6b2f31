#include "differences.h"

#include <cmath>

#include "kinks.h"

namespace sievegrad::detail {
namespace {

enum class Verdict { Right, Kink, Undecided, Wrong };

/// No one step suits all: a small one drowns in rounding, and a large one bends with the function.
/// These span the variable's own size, that of its neighbours, and 1.
Numbers ladder(const FlatFunction& f, Int variable) {
  constexpr int most_rungs = 12;
  const double eps = f.tolerances().eps;
  const auto [smallest, largest] = std::minmax({f.scale(variable), f.typical(variable), 1.0});
  const double low = std::log10(eps / 100) + std::log10(smallest);
  const double high = std::log10(std::min(eps * 1e4, std::max(eps, 0.1))) + std::log10(largest);
  const int rungs = std::clamp(static_cast<int>(high - low) + 1, 7, most_rungs);
  Numbers steps;
  for (int k = 0; k < rungs; ++k)
    steps.push_back(std::pow(10, low + (high - low) * k / (rungs - 1)));
  // Where they lie far apart, those near the variable's own size must not be stepped over.
  for (const double factor : {0.13, 1.3, 13.0}) steps.push_back(factor * eps * f.scale(variable));
  std::ranges::sort(steps);
  steps.erase(std::unique(steps.begin(), steps.end(), [](double a, double b) { return b < 3 * a; }),
              steps.end());
  return steps;
}

/// Drops the claims that these differences bear out. Rounding excuses no more than is negligible
/// beside the column's largest entry, so that a step which sees nothing proves nothing.
void settle(const FlatFunction& f, const Differences& slopes, double largest,
            std::vector<Claim>& open) {
  const double negligible = 1e-3 * f.tolerances().rtol * largest;
  std::erase_if(open, [&](const Claim& claim) {
    const double numerical = slopes.central[claim.output];
    const double rounding = f.noise()[claim.output] / slopes.step;
    return std::isfinite(numerical) &&
           std::abs(claim.slope - numerical) <=
               allowance(f.tolerances(), numerical) + std::min(rounding, negligible);
  });
}

/// For a claim that no step bore out: the verdict of the two neighbouring steps that agree best.
std::pair<Verdict, double> weigh(const FlatFunction& f, const Claim& claim,
                                 const std::vector<Differences>& rungs, double size,
                                 double matters_from) {
  const Int i = claim.output;
  const Differences* best = nullptr;
  double doubt = HUGE_VAL;
  double least_doubt = 0;
  for (std::size_t k = 0; k + 1 < rungs.size(); ++k) {
    // The two steps are rounded too, and so differ, which matters on a curve.
    const double bend = std::abs(rungs[k].left[i] - rungs[k].right[i]);
    // A step that changed nothing may have been rounded away beside a term near 1.
    const double hidden = rungs[k].central[i] == 0 ? 4 : 0;
    const double rounding =
        (f.noise()[i] + (bend * size + hidden) * f.tolerances().unit) / rungs[k].step;
    const double spread = std::abs(rungs[k].central[i] - rungs[k + 1].central[i]) + rounding;
    // A step beyond the best so far must be clearly better, since far ones can agree by chance.
    if (spread < doubt / 2) {
      doubt = spread;
      least_doubt = rounding;
      best = &rungs[k];
    }
  }
  if (best == nullptr) return {Verdict::Undecided, 0};
  const double numerical = best->central[i];
  const double slack = allowance(f.tolerances(), numerical) + 4 * doubt;
  if (doubt > 0.1 * std::abs(numerical) + 4 * least_doubt) return {Verdict::Undecided, numerical};
  if (std::abs(claim.slope - numerical) <= slack) {
    // Rounding may excuse a slope that is next to nothing, but says little of one that matters.
    const bool matters =
        std::abs(claim.slope) >= matters_from &&
        std::abs(claim.slope) * size > std::max(8 * f.noise()[i], std::sqrt(f.tolerances().unit));
    return {
        matters && 4 * doubt > 0.3 * std::abs(claim.slope) ? Verdict::Undecided : Verdict::Right,
        numerical};
  }
  // The gap between the one-sided slopes grows with the step on a curve, and stays at a kink.
  const auto gap = [i](const Differences* rung) {
    return std::abs(rung->left[i] - rung->right[i]);
  };
  for (const Differences* rung = rungs.data(); rung <= best; ++rung) {
    const auto [low, high] = std::minmax(rung->left[i], rung->right[i]);
    const double margin = f.tolerances().rtol * gap(rung) + 2 * f.noise()[i] / rung->step;
    const bool stays = gap(rung + 1) < gap(rung) * std::sqrt(rung[1].step / rung->step);
    if (stays && gap(rung) > 4 * margin && claim.slope >= low - margin &&
        claim.slope <= high + margin) {
      return {Verdict::Kink, numerical};
    }
  }
  return {Verdict::Wrong, numerical};
}

/// A slope that is not finite spreads to its whole column, so it is judged at the output that the
/// variable moves most. None if that cannot be told.
std::vector<Claim> where_it_matters(const FlatFunction& f, const Differences& slopes,
                                    double slope) {
  Claim claim{-1, slope};
  double steepest = -1;
  bool all_finite = true;
  for (Int i = 0; i < std::ssize(f.value()); ++i) {
    const double size = std::isnan(slopes.central[i]) ? HUGE_VAL : std::abs(slopes.central[i]);
    all_finite = all_finite && std::isfinite(f.value()[i]);
    if (!std::isfinite(f.value()[i]) || size <= steepest) continue;
    steepest = size;
    claim.output = i;
  }
  if (steepest <= 0 && !all_finite) return {};
  return {claim};
}

}  // namespace

Differences::Differences(const FlatFunction& f, Int variable, double size) : step(size) {
  Numbers x = f.point();
  const double centre = x[variable];
  const double above = x[variable] = f.moved(variable, size);
  right = f.at(x);
  const double below = x[variable] = f.moved(variable, -size);
  left = f.at(x);
  central.resize(left.size());
  for (std::size_t i = 0; i < left.size(); ++i) {
    central[i] = (right[i] - left[i]) / (above - below);
    right[i] = (right[i] - f.value()[i]) / (above - centre);
    left[i] = (f.value()[i] - left[i]) / (centre - below);
  }
}

double first_step(const FlatFunction& f, Int variable) {
  return f.tolerances().eps * std::max(f.scale(variable), f.typical(variable));
}

bool judge(const FlatFunction& f, Int variable, const std::vector<Claim>& claims,
           Findings& findings) {
  const Differences first(f, variable, first_step(f, variable));
  std::vector<Claim> open = claims;
  const auto poisoned =
      std::ranges::find_if(claims, [](const Claim& claim) { return !std::isfinite(claim.slope); });
  if (poisoned != claims.end()) open = where_it_matters(f, first, poisoned->slope);
  std::erase_if(open, [&](const Claim& claim) { return !std::isfinite(f.value()[claim.output]); });
  if (open.empty()) {
    ++findings.undecided;
    return false;
  }
  double largest = 0;
  for (const Claim& claim : open) largest = std::max(largest, std::abs(claim.slope));
  settle(f, first, largest, open);

  std::vector<Differences> rungs;
  for (const double step : open.empty() ? Numbers() : ladder(f, variable)) {
    // Upwards from a tiny step, a claim of zero would be borne out by rounding alone.
    std::vector<Claim> zeros;
    std::ranges::copy_if(open, std::back_inserter(zeros),
                         [](const Claim& claim) { return claim.slope == 0; });
    std::erase_if(open, [](const Claim& claim) { return claim.slope == 0; });
    settle(f, rungs.emplace_back(f, variable, step), largest, open);
    open.insert(open.end(), zeros.begin(), zeros.end());
    if (open.empty()) return false;
  }

  std::vector<std::pair<Verdict, Mismatch>> weighed;
  for (const Claim& claim : open) {
    const auto [verdict, numerical] = weigh(f, claim, rungs, f.scale(variable), largest / 2);
    weighed.emplace_back(verdict, Mismatch{variable, claim.output, claim.slope, numerical});
  }
  std::ranges::stable_sort(weighed, std::greater(), [](const auto& entry) {
    return std::pair(entry.first, std::abs(entry.second.analytical - entry.second.numerical));
  });
  Verdict worst = Verdict::Right;
  Mismatch mismatch{};
  for (auto& [verdict, entry] : weighed) {
    if (verdict == Verdict::Wrong && lies_on_a_kink(f, entry)) {
      verdict = Verdict::Kink;
    }
    worst = std::max(worst, verdict);
    mismatch = entry;
    if (worst == Verdict::Wrong) break;
  }
  findings.kinks += worst == Verdict::Kink ? 1 : 0;
  findings.undecided += worst == Verdict::Undecided ? 1 : 0;
  if (worst == Verdict::Wrong) findings.mismatches.push_back(mismatch);
  return worst == Verdict::Wrong;
}

Findings check_fully(const FlatFunction& f) {
  const Int outputs = std::ssize(f.value());
  std::vector<Numbers> rows(outputs);
  for (Int i = 0; i < outputs; ++i) rows[i] = f.row(i);
  Findings findings;
  std::vector<Claim> claims(outputs);
  for (Int j = 0; j < std::ssize(f.point()); ++j) {
    for (Int i = 0; i < outputs; ++i) claims[i] = {i, rows[i][j]};
    judge(f, j, claims, findings);
  }
  return findings;
}

}  // namespace sievegrad::detail
