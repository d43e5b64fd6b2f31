#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/coordinate_search.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace sievegrad::detail {
namespace {

using Candidate = std::vector<Int>;

/// A candidate must take at most this share of another's time to displace it. Less is noise.
constexpr double clear_gain = 0.98;
/// One that takes this many times the leader's time is dropped from a race.
constexpr double hopeless = 1.5;
constexpr int most_sweeps = 4;
constexpr int most_attempts = 3;

class Search {
 public:
  explicit Search(const Trials& trials) : trials_(trials) {}

  bool is_right(const Candidate& candidate) {
    const auto [verdict, is_new] = verdicts_.emplace(candidate, false);
    if (is_new) verdict->second = trials_.is_right(candidate);
    return verdict->second;
  }

  /// The lower quartile of each one's times, or infinity if it is wrong: the least would reward one
  /// quiet moment of the machine, and the median would count interruptions. They take turns, and
  /// quick kernels get more rounds.
  std::vector<double> race(const std::vector<Candidate>& candidates, int rounds) {
    std::vector<std::vector<double>> times(candidates.size());
    std::vector<double> typical(candidates.size(), HUGE_VAL);
    const double until = spent_ + 0.002 * rounds * static_cast<double>(candidates.size());
    for (int round = 0; round < rounds || (spent_ < until && round < 100 * rounds); ++round) {
      const double limit = round < 3 ? HUGE_VAL : hopeless * std::ranges::min(typical);
      for (std::size_t i = 0; i < candidates.size(); ++i) {
        check_interrupt();
        if (typical[i] > limit || !is_right(candidates[i])) continue;
        const double seconds = trials_.seconds(candidates[i]);
        times[i].insert(std::ranges::lower_bound(times[i], seconds), seconds);
        typical[i] = times[i][times[i].size() / 4];
        spent_ += seconds;
      }
    }
    return typical;
  }

  /// Whether the parameter moved.
  bool improve(Candidate& current, std::size_t position, const std::vector<Int>& choices) {
    std::vector<Candidate> line{current};
    for (const Int choice : choices) {
      if (choice != current[position]) line.emplace_back(current)[position] = choice;
    }
    const std::vector<double> times = race(line, 5);
    const auto fastest = std::ranges::min_element(times);
    if (*fastest >= clear_gain * times[0]) return false;
    // The best of several may have been lucky, so it must win again.
    const Candidate& winner = line[fastest - times.begin()];
    const std::vector<double> again = race({current, winner}, 9);
    if (again[1] >= clear_gain * again[0]) return false;
    current = winner;
    return true;
  }

  void settle(Candidate& current, const std::vector<KernelParameter>& parameters, double budget) {
    const std::size_t count = parameters.size();
    // `settled` counts the parameters that are at their best, given the others.
    for (std::size_t step = 0, settled = 0;
         settled < count && step < most_sweeps * count && spent_ < budget; ++step) {
      settled = improve(current, step % count, parameters[step % count].choices) ? 1 : settled + 1;
    }
  }

  double spent() const { return spent_; }
  const std::map<Candidate, bool>& verdicts() const { return verdicts_; }

 private:
  const Trials& trials_;
  std::map<Candidate, bool> verdicts_;
  double spent_ = 0;
};

}  // namespace

SearchResult coordinate_search(const std::vector<KernelParameter>& parameters,
                               const std::vector<Int>& start, const Trials& trials, double budget) {
  Candidate usual(parameters.size());
  std::ranges::transform(parameters, usual.begin(), &KernelParameter::usual);
  Search search(trials);
  if (!search.is_right(usual)) {
    fail<Error>("the kernel gives a wrong result with its default parameters. Please report this.");
  }
  Candidate end = start;
  std::vector<double> times;
  // Noise can hide a gain, so a search that ends above the usual choices is taken up again.
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    search.settle(end, parameters, budget);
    times = search.race({usual, start, end}, 15);
    if (end == usual || clear_gain * times[2] <= times[0] || search.spent() >= budget) break;
  }
  const bool gains = end != usual && times[2] < clear_gain * times[0];
  SearchResult result{gains ? end : usual, times[gains ? 2 : 0], times[0], times[1], times[2]};
  for (const auto& [candidate, is_right] : search.verdicts()) {
    ++result.checked;
    if (!is_right) ++result.rejected;
  }
  return result;
}

}  // namespace sievegrad::detail
