#include "flat_function.h"

#include <sievegrad/ops/creation.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

Tensors as_leaves(Tensors vectors) {
  for (const Tensor& x : vectors) x.requires_grad_();
  return vectors;
}

}  // namespace

Place place_of(const std::vector<Slot>& slots, Int element) {
  Int first = 0;
  auto slot = slots.begin();
  for (; element - first >= slot->entries.size(); ++slot) first += slot->entries.size();
  return {*slot, element - first, first};
}

Int total_size(const std::vector<Slot>& slots) {
  Int total = 0;
  for (const Slot& slot : slots) total += slot.entries.size();
  return total;
}

Numbers joined_numbers(const Tensors& vectors, const std::vector<Slot>& slots) {
  Numbers numbers;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    Numbers part =
        vectors[i].defined() ? vectors[i].detach().to_vector() : Numbers(slots[i].entries.size());
    if (slots.size() == 1) return part;
    numbers.insert(numbers.end(), part.begin(), part.end());
  }
  return numbers;
}

Tensors split_numbers(const Numbers& numbers, const std::vector<Slot>& slots) {
  Tensors vectors;
  const double* next = numbers.data();
  for (const auto& [position, entries] : slots) {
    vectors.push_back(
        from_host(next, entries.size(), float64, {entries.type().dtype, entries.type().device}));
    next += entries.size();
  }
  return vectors;
}

double random_weight(std::mt19937_64& random) {
  const std::uint64_t bits = random();
  return ((bits & 1) == 0 ? 0.5 : -0.5) * (1 + static_cast<double>(bits >> 11) * 0x1p-53);
}

double typical_size(Numbers numbers) {
  std::erase_if(numbers, [](double x) { return x == 0 || !std::isfinite(x); });
  if (numbers.empty()) return 0;
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  std::nth_element(numbers.begin(), middle, numbers.end(),
                   [](double a, double b) { return std::abs(a) < std::abs(b); });
  return std::abs(*middle);
}

FlatFunction::FlatFunction(const RoundTrip& trip, const Tolerances& tolerances, Numbers point)
    : trip_(trip),
      tolerances_(tolerances),
      point_(std::move(point)),
      leaves_(as_leaves(split_numbers(point_, trip.variables()))),
      results_(trip(leaves_)),
      value_(joined_numbers(results_, trip.outputs())) {
  for (const Tensor& leaf : leaves_) {
    const double size = typical_size(leaf.detach().to_vector());
    typical_.push_back(size == 0 ? 1 : size);
  }
  measure_noise();
}

Numbers FlatFunction::at(const Numbers& x) const {
  try {
    return joined_numbers(trip_(as_leaves(split_numbers(x, trip_.variables()))), trip_.outputs());
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error&) {
    Numbers unknown(value_.size(), NAN);
    return unknown;
  }
}

Numbers FlatFunction::gradient(const Numbers& seed) const {
  return joined_numbers(pull_back(results_, split_numbers(seed, trip_.outputs()), leaves_),
                        trip_.variables());
}

Numbers FlatFunction::row(Int output) const {
  Numbers seed(value_.size());
  seed[output] = 1;
  return gradient(seed);
}

double FlatFunction::moved(Int variable, double step) const {
  const double x = point_[variable] + step;
  const DType dtype = place_of(trip_.variables(), variable).slot.entries.type().dtype;
  return dtype == float32 ? static_cast<float>(x) : x;
}

double FlatFunction::typical(Int variable) const {
  return typical_[&place_of(trip_.variables(), variable).slot - trip_.variables().data()];
}

double FlatFunction::scale(Int variable) const {
  const double x = point_[variable];
  return x == 0 || !std::isfinite(x) ? typical(variable) : std::abs(x);
}

// An output may be the small difference of large terms, so its own size says too little. Fourth
// differences over tiny steps leave rounding alone (Moré and Wild, 2011).
void FlatFunction::measure_noise() {
  constexpr std::array<double, 5> fourth_difference{1, -4, 6, -4, 1};
  constexpr double its_variance = 70;
  constexpr int differences = 3;
  constexpr double deviations = 4;
  std::mt19937_64 random;
  Numbers steps(point_.size());
  for (Int j = 0; j < std::ssize(steps); ++j) {
    // Away from zero, where domains end and kinks lie.
    const double size = 1e-2 * std::sqrt(tolerances_.unit) * scale(j) * 3 * random_weight(random);
    steps[j] = point_[j] < 0 ? -std::abs(size) : std::abs(size);
  }
  std::vector<std::array<double, differences>> sums(value_.size());
  std::vector<bool> has_moved(value_.size());
  Numbers x = point_;
  for (int t = 0; t < differences + 4; ++t) {
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = point_[j] + (t + 1) * steps[j];
    const Numbers y = at(x);
    for (std::size_t i = 0; t == 0 && i < y.size(); ++i) has_moved[i] = y[i] != value_[i];
    for (int d = std::max(t - 4, 0); d <= std::min(t, differences - 1); ++d) {
      for (std::size_t i = 0; i < y.size(); ++i)
        sums[i][d] += fourth_difference[t - d] * (y[i] - value_[i]);
    }
  }
  for (std::size_t i = 0; i < value_.size(); ++i) {
    const double deviation =
        std::hypot(sums[i][0], sums[i][1], sums[i][2]) / std::sqrt(differences * its_variance);
    // An output that did not move may be a difference of terms near 1, as in a saturated softmax.
    const double size = has_moved[i] ? std::abs(value_[i]) : std::max(std::abs(value_[i]), 2.0);
    noise_.push_back(2 * tolerances_.unit * size +
                     (std::isfinite(deviation) ? deviations * deviation : 0));
  }
}

autograd::GradcheckFailure FlatFunction::failure(Int variable, Int output, double analytical,
                                                 double numerical) const {
  const Place in = place_of(trip_.variables(), variable);
  const Place out = place_of(trip_.outputs(), output);
  return {in.slot.position,  in.slot.entries.index_of(in.entry),
          out.slot.position, out.slot.entries.index_of(out.entry),
          analytical,        numerical};
}

}  // namespace sievegrad::detail
