#include <sievegrad/core/detail/geometry.h>

#include <cmath>
#include <span>

#include "stages.h"

namespace sievegrad::detail {
namespace {

using autograd::Diagnosis;

/// The mismatches of one input.
class Doctor {
 public:
  Doctor(const FlatFunction& f, std::span<const Mismatch> mismatches)
      : f_(f),
        mismatches_(mismatches),
        place_(place_of(f.trip().variables(), mismatches[0].variable)) {}

  Diagnosis diagnosis() const {
    const double ratio = mismatches_[0].analytical / mismatches_[0].numerical;
    const auto all_scaled_by = [&](double factor) {
      return std::ranges::all_of(
          mismatches_, [&](const Mismatch& m) { return near(m.analytical, factor * m.numerical); });
    };
    if (std::ranges::all_of(mismatches_,
                            [](const Mismatch& m) { return !std::isfinite(m.analytical); })) {
      return Diagnosis::NotANumber;
    }
    if (all_scaled_by(-1)) return Diagnosis::WrongSign;
    if (ratio != 0 && all_scaled_by(ratio) &&
        (mismatches_.size() > 1 || place_.slot.entries.size() == 1)) {
      return Diagnosis::ConstantFactor;
    }
    if (const Diagnosis moved = misplacement(); moved != Diagnosis::None) return moved;
    return all_scaled_by(0) ? Diagnosis::Missing : Diagnosis::None;
  }

 private:
  /// Differences in float32 are good to a few percent.
  double closeness() const { return std::max(1e-4, 1e6 * f_.tolerances().unit); }
  bool near(double a, double b) const { return std::abs(a - b) <= closeness() * std::abs(b); }

  /// The variable at the transposed position, or -1 if that is not stored.
  Int mirror_of(Int variable) const {
    const StoredEntries& entries = place_.slot.entries;
    const Shape& shape = entries.type().shape;
    const Int last = shape.size() - 1;
    if (last < 1 || shape[last] != shape[last - 1]) return -1;
    const Shape index = entries.index_of(variable - place_.first);
    const Int position = entries.positions()[variable - place_.first] +
                         (index[last] - index[last - 1]) * (shape[last] - 1);
    const auto found = std::ranges::find(entries.positions(), position);
    return found == entries.positions().end()
               ? -1
               : place_.first + (found - entries.positions().begin());
  }

  /// Whether the right values were given, but to other entries.
  Diagnosis misplacement() const {
    constexpr std::size_t most_examined = 6;
    int mirrored = 0;
    int elsewhere = 0;
    for (const Mismatch& m : mismatches_.first(std::min(most_examined, mismatches_.size()))) {
      if (m.numerical == 0) continue;
      const Numbers row = f_.row(m.output);
      const Int mirror = mirror_of(m.variable);
      if (mirror >= 0 && is_misplaced(m, row, mirror)) {
        ++mirrored;
        continue;
      }
      const auto own = std::span(row).subspan(place_.first, place_.slot.entries.size());
      const auto closest =
          std::ranges::min_element(own, {}, [&](double x) { return std::abs(x - m.numerical); });
      // Among many values, some are close by chance.
      const auto rivals = std::ranges::count_if(own, [&](double x) {
        return std::abs(x - m.numerical) <= 10 * closeness() * std::abs(x);
      });
      if (rivals <= 2 && is_misplaced(m, row, place_.first + (closest - own.begin()))) {
        ++elsewhere;
      } else if (mirror >= 0) {
        return Diagnosis::None;  // Without a mirror, a transposed value had nowhere to go.
      }
    }
    if (mirrored > 0 && elsewhere == 0) return Diagnosis::Transposed;
    return elsewhere > 1 ? Diagnosis::WrongPattern : Diagnosis::None;
  }

  /// Whether `other` has the mismatch's right value, and should not.
  bool is_misplaced(const Mismatch& m, const Numbers& row, Int other) const {
    if (!near(row[other], m.numerical)) return false;
    const double step = f_.tolerances().eps * std::max(f_.scale(other), f_.typical(other));
    return !near(row[other], measure_column(f_, other, step / step_ratio, step)[m.output].middle());
  }

  const FlatFunction& f_;
  std::span<const Mismatch> mismatches_;
  Place place_;
};

}  // namespace

std::vector<autograd::GradcheckFailure> diagnosed(const FlatFunction& f,
                                                  std::vector<Mismatch> mismatches) {
  std::ranges::sort(mismatches, {}, &Mismatch::variable);
  std::vector<autograd::GradcheckFailure> failures;
  for (auto first = mismatches.begin(); first != mismatches.end();) {
    const Place place = place_of(f.trip().variables(), first->variable);
    const auto last = std::ranges::lower_bound(mismatches, place.first + place.slot.entries.size(),
                                               {}, &Mismatch::variable);
    const Diagnosis common = Doctor(f, {first, last}).diagnosis();
    for (; first != last; ++first) {
      const Place in = place_of(f.trip().variables(), first->variable);
      const Place out = place_of(f.trip().outputs(), first->output);
      failures.push_back({in.slot.position, in.index(), out.slot.position, out.index(),
                          first->analytical, first->numerical,
                          std::isfinite(first->analytical) ? common : Diagnosis::NotANumber});
    }
  }
  return failures;
}

}  // namespace sievegrad::detail
