// A probe shows an entry right if its whole miss and bound are less than that entry's own
// tolerance. Entries that no probe of their group shows right are split into smaller groups, down
// to single ones, which are judged as in full mode.

#include <utility>

#include "stages.h"
#include "weighing.h"

namespace sievegrad::detail {
namespace {

constexpr std::size_t most_mismatches = 10;
/// Two errors can cancel in one probe. To hide, they would have to do so in this many, each time to
/// within this share of the tolerance.
constexpr int probes_to_pass = 2;
constexpr double tolerance_share = 0.25;
/// Up to this many variables, or outputs, are taken one by one.
constexpr Int few = 4;

struct Group {
  std::vector<Int> variables{};
  /// Whether backward claims no slope, which a probe bears out by showing nothing but noise.
  bool is_flat = false;
  /// Whether the variables are zeros, where kinks lie.
  bool is_zero = false;
  double stretch = 1;  ///< Multiplies the steps.
  const Weighing* weighing = nullptr;
};

class Search {
 public:
  Search(const FlatFunction& f, std::uint64_t seed, Findings& findings)
      : f_(f),
        findings_(findings),
        random_(seed),
        passes_(f.point().size()),
        // The limit counts calls, so that a verdict does not depend on the machine's speed.
        most_calls_(std::max<Int>(
            1000, 300'000'000 / (std::ssize(f.point()) + std::ssize(f.value()) + 1000))),
        largest_(largest_claims(f, Numbers(f.value().size(), 1), random_)),
        even_(f, largest_, true, random_) {
    Numbers needed = even_.needed_steps();
    for (Int j = 0; j < std::ssize(needed); ++j) needed[j] = is_flat(j) ? 0 : needed[j];
    shortest_flat_step_ = std::max(std::sqrt(f.tolerances().unit),
                                   typical_size(std::move(needed)) / Weighing::margin);
  }

  void run() {
    std::array<Group, 4> groups{{{}, {{}, true}, {{}, false, true}, {{}, true, true}}};
    std::vector<Int> poisoned;
    for (Int j = 0; j < std::ssize(f_.point()); ++j) {
      const int kind = (is_flat(j) ? 1 : 0) + (f_.point()[j] == 0 ? 2 : 0);
      (std::isfinite(largest_[j]) ? groups[kind].variables : poisoned).push_back(j);
    }
    for (const Int j : poisoned) examine(j, false);
    for (Group& group : groups) {
      if (group.variables.empty()) continue;
      // One entry gets all steps, which shows a fault that all share and that probes are blind to.
      const auto picked = group.variables.begin() + random_() % group.variables.size();
      examine(*picked, true);
      group.variables.erase(picked);
      settle(std::move(group));
    }
    if (is_done()) take_sample();
  }

 private:
  bool is_done() const { return findings_.mismatches.size() >= most_mismatches; }
  /// More calls are worth less once an entry is wrong, or once the search, which takes the easiest
  /// entries first, has met one that it cannot judge. They are still spent if they can finish.
  bool has_calls_left() const {
    const bool is_promising = findings_.mismatches.empty() && !has_met_limit_;
    const bool may_finish = 16 * std::ssize(f_.point()) <= most_calls_;
    return f_.calls() < (is_promising || may_finish ? most_calls_ : most_calls_ / 10);
  }

  bool is_flat(Int j) const {
    return f_.is_negligible(j, largest_[j]) &&
           even_.weight_of(j) * largest_[j] * f_.longest_step(j) <= even_.usual_noise();
  }

  /// A claim of no slope starts from the longest step, and any other from the shortest that shows
  /// it.
  double step_of(Int j, const Group& group, double stretch) const {
    const double longest = f_.longest_step(j);
    const double wanted =
        group.is_flat
            ? longest
            : std::max(group.weighing->needed_steps()[j], f_.tolerances().eps) * f_.scale(j);
    const double shortest = group.is_flat ? shortest_flat_step_ : f_.residue();
    return std::min(std::max(stretch * std::min(wanted, longest), shortest * f_.scale(j)), longest);
  }

  Probe probe(const Group& group, const Projection& sum, double stretch) {
    Numbers steps;
    for (const Int j : group.variables) {
      const double weight = random_weight(random_);
      steps.push_back(step_of(j, group, stretch) * (group.is_zero ? std::abs(weight) : weight));
    }
    return {f_, sum, group.variables, std::move(steps), group.is_zero};
  }

  /// For each variable, how much of a probe's miss and bound its tolerance would cover.
  Numbers allowances(const Group& group, const Projection& sum, const Probe& probe) const {
    const Tolerances& tolerances = f_.tolerances();
    Numbers allowed(group.variables.size(), 4 * probe.noise());
    for (std::size_t k = 0; !group.is_flat && k < allowed.size(); ++k) {
      const Int j = group.variables[k];
      const double weight = group.weighing->weight_of(j);
      const double slope = std::min(std::abs(sum.gradient[j]), weight * largest_[j]);
      const double step = std::isfinite(f_.point()[j]) ? std::abs(probe.steps()[k]) : NAN;
      allowed[k] = tolerance_share * step * (tolerances.atol * weight + tolerances.rtol * slope);
    }
    return allowed;
  }

  /// A miss far below the tolerance still counts, since it may be all of a small slope.
  static bool shows_mismatch(const Probe& probe, double allowance) {
    return probe.miss() > 4 * probe.bound() + allowance / 25;
  }

  /// Tries shorter steps, and then longer ones, until a probe decides the typical variable.
  Probe best_probe(Group& group, const Projection& sum) {
    constexpr double stride = step_ratio * step_ratio;
    const auto attempt = [&](double stretch) {
      Probe tried = probe(group, sum, stretch);
      const double allowance = typical_size(allowances(group, sum, tried));
      const double error = tried.miss() + tried.bound();
      const double excess = shows_mismatch(tried, allowance) || error == 0 ? 0
                            : std::isfinite(error)                         ? error / allowance
                                                                           : HUGE_VAL;
      return std::pair(std::move(tried), excess);
    };
    auto best = attempt(group.stretch);
    const double first = group.stretch;
    for (const double factor : {1 / stride, stride}) {
      if (group.stretch != first || (group.is_flat && factor > 1)) break;
      for (double stretch = first; best.second > 1; stretch *= factor) {
        const auto changes = [&](Int j) {
          return step_of(j, group, stretch) != step_of(j, group, stretch * factor);
        };
        if (std::ranges::none_of(group.variables, changes)) break;
        auto next = attempt(stretch * factor);
        if (next.second < best.second / 2 || next.second <= 1) {
          best = std::move(next);
          group.stretch = stretch * factor;
        } else if (factor > 1 || (!group.is_flat && std::isfinite(best.second))) {
          break;
        }
      }
    }
    return std::move(best.first);
  }

  /// Probes for as long as that makes headway, and leaves the variables that are still open.
  void thin_out(Group& group, const Weighing& weighing) {
    group.weighing = &weighing;
    std::vector<Int>& open = group.variables;
    for (bool follows_leads = true; !open.empty() && !is_done();) {
      const Projection sum = weighing.project(!group.is_flat, random_);
      const Probe tried = best_probe(group, sum);
      const Numbers allowed = allowances(group, sum, tried);
      if (follows_leads && shows_mismatch(tried, typical_size(allowed))) {
        const auto culprit = open.begin() + tried.culprit();
        follows_leads = examine(*culprit, true);
        open.erase(culprit);
        continue;
      }
      const double error = tried.miss() + tried.bound();
      const std::size_t count = open.size();
      std::size_t shown = 0;
      for (std::size_t k = 0; k < count; ++k) {
        if (!(error <= allowed[k] && std::isfinite(error))) continue;
        ++shown;
        ++passes_[open[k]];
        if (group.is_flat || error == 0) continue;
        const double relative = tolerance_share * f_.tolerances().rtol * error / allowed[k];
        findings_.report.resolution = std::max(findings_.report.resolution, relative);
      }
      std::erase_if(open, [&](Int j) { return passes_[j] == probes_to_pass; });
      if (4 * shown < count) return;
    }
  }

  void settle(Group group) {
    std::vector<Int>& open = group.variables;
    if (std::ssize(open) > few || !(group.is_flat || std::ssize(f_.value()) <= few))
      thin_out(group, even_);
    if (std::ssize(open) > few && !group.is_flat && std::ssize(f_.value()) > 1) {
      if (!plain_) plain_.emplace(f_, largest_, false, random_);
      const double stretch = std::exchange(group.stretch, 1);
      thin_out(group, *plain_);
      group.stretch = stretch;
    }
    if (std::ssize(open) <= few || !has_calls_left() || is_done()) {
      for (const Int j : open) examine(j, false);
      return;
    }
    // Entries that need long steps spoil the probes of those that do not.
    std::ranges::stable_sort(open, {}, [&](Int j) { return even_.needed_steps()[j]; });
    const auto middle = open.begin() + std::ssize(open) / 2;
    const double stretch = group.is_flat ? 1 : group.stretch;
    settle({{open.begin(), middle}, group.is_flat, group.is_zero, stretch});
    settle({{middle, open.end()}, group.is_flat, group.is_zero, stretch});
  }

  /// Judges one variable, and returns true if it is wrong. Unless it is `urgent`, it is left
  /// undecided when the calls are used up.
  bool examine(Int j, bool urgent) {
    if (is_done()) return false;
    if (!urgent && !has_calls_left()) {
      findings_.add_doubt(f_, j, {0, {}, NAN, NAN, NAN, autograd::Doubt::Unfinished});
      return false;
    }
    const Int undecided = findings_.report.undecided;
    const bool is_wrong = judge(
        f_, j, largest_[j], [&](const Column& column) { return claims(j, column); }, findings_);
    has_met_limit_ |= !urgent && findings_.report.undecided > undecided;
    return is_wrong;
  }

  /// A claim costs a backward pass, so only those are asked for that stand out: the steepest, the
  /// least certain, those on kinks, and the one that a weighted sum of the rest misses most.
  std::vector<Claim> claims(Int j, const Column& column) {
    const Int outputs = std::ssize(column);
    std::vector<Int> chosen;
    Numbers weights(outputs);
    std::array<Int, 2> extremes{};
    const auto doubt = [&](Int i) {
      return column[i].size() == 0 || !std::isfinite(f_.value()[i]) ? 0 : column[i].bound;
    };
    for (Int i = 0; i < outputs; ++i) {
      const bool stands_alone = outputs <= few || column[i].low < column[i].high;
      if (stands_alone) chosen.push_back(i);
      weights[i] = stands_alone ? 0 : random_weight(random_);
      if (column[i].size() > std::fmax(column[extremes[0]].size(), 0)) extremes[0] = i;
      if (doubt(i) > doubt(extremes[1])) extremes[1] = i;
    }
    const auto miss_of = [&](Int begin, Int end) {
      Numbers seed(outputs);
      double numerical = 0;
      for (Int i = begin; i < end; ++i) {
        seed[i] = weights[i];
        if (std::isfinite(column[i].low)) numerical += weights[i] * column[i].low;
      }
      return f_.gradient(seed)[j] - numerical;
    };
    if (outputs > few) {
      chosen.push_back(extremes[0]);
      if (extremes[1] != extremes[0]) chosen.push_back(extremes[1]);
      const double miss = miss_of(0, outputs);
      if (std::abs(miss) > f_.tolerances().rtol * steepest(column) / 100)
        chosen.push_back(worst_by_halving(outputs, miss, miss_of));
    }
    std::vector<Claim> found;
    found.reserve(chosen.size());
    for (const Int i : chosen) found.push_back({i, f_.row(i)[j]});
    return found;
  }

  /// Ten failures do not tell a fault in a few rows from one in most entries, so this looks at
  /// evenly spread entries, with one probe each.
  void take_sample() {
    const Int variables = std::ssize(f_.point());
    const Int count = std::min(variables, std::clamp<Int>(most_calls_ / 16, 64, 1024));
    const Projection sum = even_.project(true, random_);
    for (Int k = 0; k < count; ++k) {
      const Int first = k * variables / count;
      const Int j = first + static_cast<Int>(random_() % ((k + 1) * variables / count - first));
      const Group alone{.variables = {j}, .is_flat = is_flat(j), .weighing = &even_};
      const double stretch =
          alone.is_flat ? Weighing::margin * shortest_flat_step_ * f_.scale(j) / f_.longest_step(j)
                        : 1;
      const Probe tried = probe(alone, sum, stretch);
      const double tolerance = allowances(alone, sum, tried)[0] / tolerance_share;
      const Place place = place_of(f_.trip().variables(), j);
      findings_.report.sample.push_back(
          {place.slot.position, place.index(),
           !std::isfinite(largest_[j]) || tried.miss() > 4 * tried.bound() + tolerance});
    }
  }

  const FlatFunction& f_;
  Findings& findings_;
  std::mt19937_64 random_;
  std::vector<std::uint8_t> passes_;  ///< How many probes have shown each variable right.
  Int most_calls_;
  /// An entry that was picked at random or as a suspect says nothing of how hard the others are, so
  /// it does not set this.
  bool has_met_limit_ = false;
  Numbers largest_;
  Weighing even_;
  std::optional<Weighing> plain_;
  /// A claim of no slope is not borne out by a relative step that would hide a typical slope.
  double shortest_flat_step_ = 0;
};

}  // namespace

void check_by_probes(const FlatFunction& f, std::uint64_t seed, Findings& findings) {
  Search(f, seed, findings).run();
}

}  // namespace sievegrad::detail
