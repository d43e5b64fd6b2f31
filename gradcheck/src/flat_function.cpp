#include "flat_function.h"

#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/func.h>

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
  for (std::size_t i = 0; i < value_.size(); ++i) {
    if (std::abs(value_[i]) > 100 * noise_[i])
      magnitude_ = std::max(magnitude_, std::abs(value_[i]));
  }
  if (magnitude_ == 0) magnitude_ = 1;
}

Numbers FlatFunction::at(const Numbers& x) const {
  check_interrupt();
  ++calls_;
  try {
    return joined_numbers(trip_(as_leaves(split_numbers(x, trip_.variables()))), trip_.outputs());
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error&) {
    Numbers unknown(value_.size(), NAN);
    return unknown;
  }
}

Numbers FlatFunction::along(Int variable, double step) const {
  Numbers x = point_;
  x[variable] = moved(variable, step);
  return at(x);
}

Numbers FlatFunction::gradient(const Numbers& seed) const {
  ++calls_;
  return joined_numbers(pull_back(results_, split_numbers(seed, trip_.outputs()), leaves_),
                        trip_.variables());
}

Numbers FlatFunction::row(Int output) const {
  Numbers seed(value_.size());
  seed[output] = 1;
  return gradient(seed);
}

Numbers FlatFunction::tangent(const Numbers& direction) const {
  check_interrupt();
  ++calls_;
  const Tensors tangents = split_numbers(direction, trip_.variables());
  return joined_numbers(func::jvp(std::cref(trip_), leaves_, tangents).tangents, trip_.outputs());
}

double FlatFunction::moved(Int variable, double step) const {
  const double x = point_[variable] + step;
  const DType dtype = place_of(trip_.variables(), variable).slot.entries.type().dtype;
  return dtype == float32 ? static_cast<float>(x) : x;
}

double FlatFunction::exact_step(Int variable, double step) const {
  const double x = point_[variable];
  return std::isfinite(x) ? std::abs(moved(variable, std::copysign(step, x)) - x) : step;
}

double FlatFunction::typical(Int variable) const {
  return typical_[&place_of(trip_.variables(), variable).slot - trip_.variables().data()];
}

double FlatFunction::scale(Int variable) const {
  const double x = point_[variable];
  return x == 0 || !std::isfinite(x) ? typical(variable) : std::abs(x);
}

double FlatFunction::longest_step(Int variable) const {
  // A large variable stops short of zero, where domains end and kinks lie.
  return 0.9 * std::max({scale(variable), typical(variable), 1.0});
}

bool FlatFunction::is_negligible(Int variable, double derivative) const {
  return std::abs(derivative) * longest_step(variable) <= residue() * std::min(magnitude_, 1.0);
}

// An output may be the small difference of large terms, so its own size says too little. Fourth
// differences over tiny steps leave rounding alone (Moré and Wild, 2011).
Numbers FlatFunction::deviations(double relative_step) const {
  constexpr std::array<double, 5> fourth_difference{1, -4, 6, -4, 1};
  constexpr double its_variance = 70;
  constexpr int differences = 5;
  std::mt19937_64 random;
  Numbers steps(point_.size());
  for (Int j = 0; j < std::ssize(steps); ++j) {
    // The points lie on one side, away from zero, so that a kink at the point is not taken for
    // noise.
    const double size = exact_step(j, relative_step * scale(j) * std::abs(random_weight(random)));
    steps[j] = point_[j] < 0 ? -size : size;
  }
  std::vector<std::array<double, differences>> sums(value_.size());
  Numbers x = point_;
  for (int t = 0; t < differences + 4; ++t) {
    for (std::size_t j = 0; j < x.size(); ++j) x[j] = point_[j] + (t + 1) * steps[j];
    const Numbers y = at(x);
    for (int d = std::max(t - 4, 0); d <= std::min(t, differences - 1); ++d) {
      for (std::size_t i = 0; i < y.size(); ++i)
        sums[i][d] += fourth_difference[t - d] * (y[i] - value_[i]);
    }
  }
  Numbers found;
  for (const auto& of_output : sums) {
    long double squares = 0;  // Its range holds the square of any double.
    for (const long double sum : of_output) squares += sum * sum;
    const auto deviation = static_cast<double>(std::sqrt(squares / (differences * its_variance)));
    found.push_back(std::isfinite(deviation) ? deviation : 0);
  }
  return found;
}

// Steps of a few roundings may not stir all that is rounded inside the function, and longer ones
// may take its curves for noise. The longer ones count unless they show far more.
void FlatFunction::measure_noise() {
  const Numbers fine = deviations(4 * tolerances_.unit);
  const Numbers coarse = deviations(residue());
  for (std::size_t i = 0; i < value_.size(); ++i) {
    const double rounding = underflow() + tolerances_.unit * std::abs(value_[i]);
    const bool is_noise = coarse[i] <= 16 * (fine[i] + rounding);
    noise_.push_back(rounding + 2 * std::max(fine[i], is_noise ? coarse[i] : 0));
  }
}

}  // namespace sievegrad::detail
