#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/descent.h>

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

class Search {
 public:
  explicit Search(const Trials& trials) : trials_(trials) {}

  bool is_right(const Candidate& candidate) {
    const auto [verdict, is_new] = verdicts_.emplace(candidate, false);
    if (is_new) verdict->second = trials_.is_right(candidate);
    return verdict->second;
  }

  /// The median time of each, or infinity if it is wrong. They take turns, so that a busy or a
  /// quiet moment of the machine reaches them alike. Quick kernels get more rounds.
  std::vector<double> race(const std::vector<Candidate>& candidates, int rounds) {
    std::vector<std::vector<double>> times(candidates.size());
    std::vector<double> medians(candidates.size(), HUGE_VAL);
    const double until = spent_ + 0.002 * rounds * static_cast<double>(candidates.size());
    for (int round = 0; round < rounds || (spent_ < until && round < 100 * rounds); ++round) {
      const double limit = round < 3 ? HUGE_VAL : hopeless * std::ranges::min(medians);
      for (std::size_t i = 0; i < candidates.size(); ++i) {
        if (medians[i] > limit || !is_right(candidates[i])) continue;
        const double seconds = trials_.seconds(candidates[i]);
        times[i].insert(std::ranges::lower_bound(times[i], seconds), seconds);
        medians[i] = times[i][(times[i].size() - 1) / 2];
        spent_ += seconds;
      }
    }
    return medians;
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

  double spent() const { return spent_; }
  const std::map<Candidate, bool>& verdicts() const { return verdicts_; }

 private:
  const Trials& trials_;
  std::map<Candidate, bool> verdicts_;
  double spent_ = 0;
};

}  // namespace

Descent descend(const std::vector<KernelParameter>& parameters, const std::vector<Int>& start,
                const Trials& trials, double budget) {
  Candidate usual(parameters.size());
  std::ranges::transform(parameters, usual.begin(), &KernelParameter::usual);
  Search search(trials);
  if (!search.is_right(usual)) {
    fail<Error>("the kernel gives a wrong result with its default parameters. Please report this.");
  }
  Candidate end = start;
  const std::size_t count = parameters.size();
  // `settled` counts the parameters that are at their best, given the others.
  for (std::size_t step = 0, settled = 0;
       settled < count && step < most_sweeps * count && search.spent() < budget; ++step) {
    settled = search.improve(end, step % count, parameters[step % count].choices) ? 1 : settled + 1;
  }

  const std::vector<double> times = search.race({usual, start, end}, 15);
  const bool gains = end != usual && times[2] < clear_gain * times[0];
  Descent result{gains ? end : usual, times[gains ? 2 : 0], times[0], times[1], times[2]};
  for (const auto& [candidate, is_right] : search.verdicts()) {
    ++result.checked;
    if (!is_right) ++result.rejected;
  }
  return result;
}

}  // namespace sievegrad::detail
