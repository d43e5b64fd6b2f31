#include "judge.h"

#include "rough_points.h"
#include "stages.h"

namespace sievegrad::detail {
namespace {

using autograd::Doubt;

enum class Standing : std::uint8_t { Right, OnKink, Undecided, Wrong };

struct Ruling {
  Standing standing = Standing::Right;
  Claim claim{};
  Slope slope{};
  double error = 0;  ///< The most by which a right claim may be off, against the steepest slope.

  bool holds() const { return standing <= Standing::OnKink; }
};

/// One variable's claims.
class Trial {
 public:
  Trial(const FlatFunction& f, Int variable, const ClaimSource& claims)
      : f_(f), variable_(variable), claims_(claims), longest_(f.longest_step(variable)) {}

  /// The worst ruling.
  Ruling run(double largest_claim) const {
    const Tolerances& tolerances = f_.tolerances();
    if (!std::isfinite(f_.point()[variable_])) return rule(Column(f_.value().size())).front();
    // Most right claims are shown by one pair of steps, just long enough to rise above the noise.
    // Steps below the rounding of 1 would miss a term such as exp(x) - 1.
    double noise = 0;
    for (const double each : f_.noise())
      noise = std::isfinite(each) ? std::max(noise, each) : noise;
    const double step = std::max(
        {tolerances.eps * std::max(f_.scale(variable_), f_.typical(variable_)),
         32 * noise / (tolerances.atol + tolerances.rtol * largest_claim), 64 * tolerances.unit});
    if (step <= std::max(0.01, tolerances.eps) * f_.scale(variable_)) {
      const Ruling first = rule(measure_column(f_, variable_, step / step_ratio, step)).front();
      if (first.holds()) return first;
    }
    return run_on_all_steps();
  }

 private:
  Ruling run_on_all_steps() const {
    constexpr int most_staircases = 4;
    const Tolerances& tolerances = f_.tolerances();
    const double scale = f_.scale(variable_);
    Numbers noise = f_.noise();
    Column column = measure_column(f_, variable_,
                                   std::max(3 * tolerances.unit * scale, f_.underflow()), longest_);
    std::vector<Ruling> rulings = rule(column);
    for (int staircase = 0; staircase < most_staircases; ++staircase) {
      const Ruling local = rulings.front();
      const Int output = local.holds() ? first_to_bend(column) : local.claim.output;
      const std::optional<Stairs> stairs = stairs_of(output, column[output], local);
      if (!stairs) break;
      noise[output] = std::max(noise[output], stairs->height);
      column = measure_column(f_, variable_, stairs->width, longest_, &noise);
      rulings = rule(column);
      // Stairs this wide may be meant, as those of floor(x) are, and then the local slope is right.
      if (local.holds() && !rulings.front().holds() &&
          stairs->width >= tolerances.eps * std::min(scale, 1.0)) {
        return {Standing::Undecided, rulings.front().claim, rulings.front().slope};
      }
    }
    for (Ruling& ruling : rulings) {
      if (ruling.standing != Standing::Wrong) break;
      if (std::isfinite(ruling.claim.slope)) ruling = on_a_tie(ruling, steepest(column));
      if (ruling.standing == Standing::Wrong) return ruling;
    }
    return *std::ranges::max_element(rulings, {}, &Ruling::standing);
  }

  /// A coarse look, very close to the point, shows whether a tie could explain a wrong claim. Only
  /// then does a precise one, from further away, try to show it right.
  Ruling on_a_tie(Ruling ruling, double largest) const {
    const auto [output, claim] = ruling.claim;
    const double miss = ruling.slope.miss(claim);
    const Slope coarse = with_other_sides(f_, variable_, output, ruling.slope, claim, miss / 16);
    if (coarse.miss(claim) > std::min(2 * coarse.bound, miss / 2)) return ruling;
    const double tolerance =
        f_.tolerances().atol + f_.tolerances().rtol * std::max(largest, coarse.size());
    const Slope precise =
        with_other_sides(f_, variable_, output, ruling.slope, claim, tolerance / 4);
    const bool holds = precise.miss(claim) + precise.bound <= tolerance;
    ruling.standing = holds ? Standing::OnKink : Standing::Undecided;
    return ruling;
  }

  static Int first_to_bend(const Column& column) {
    const auto reach = [](const Slope& slope) { return slope.reach > 0 ? slope.reach : HUGE_VAL; };
    return std::ranges::min_element(column, {}, reach) - column.begin();
  }

  /// Looks for stairs towards a clear slope over longer steps, or else towards a wrong claim.
  std::optional<Stairs> stairs_of(Int output, const Slope& local, const Ruling& ruling) const {
    if (!std::isfinite(local.bound) || local.reach >= longest_ / step_ratio) return {};
    // What ended the local slope may be a jump, and then it is the noise of all longer steps.
    Numbers noise = f_.noise();
    for (const double step : {step_ratio * local.reach, -step_ratio * local.reach}) {
      const double rise = f_.along(variable_, step)[output] - f_.value()[output];
      noise[output] = std::fmax(noise[output], std::abs(rise - local.middle() * step));
    }
    const Slope trend = measure_column(f_, variable_, local.reach, longest_, &noise)[output];
    if (trend.low == trend.high && 100 * trend.bound < local.miss(trend.low))
      return find_stairs(f_, variable_, output, local, trend.low);
    if (ruling.standing != Standing::Wrong || !std::isfinite(ruling.claim.slope)) return {};
    return find_stairs(f_, variable_, output, local, ruling.claim.slope);
  }

  /// The worst ruling comes first. Of those that hold, only the worst is kept.
  std::vector<Ruling> rule(const Column& column) const {
    const double largest = steepest(column);
    std::vector<Ruling> rulings(1);
    for (const Claim& claim : claims_(column)) {
      if (!std::isfinite(claim.slope)) return {rule_not_finite(column, claim.slope)};
      const Ruling ruling = weigh(claim, column[claim.output], largest);
      if (!ruling.holds()) rulings.push_back(ruling);
      if (ruling.standing == Standing::OnKink) rulings[0].standing = Standing::OnKink;
      rulings[0].error = std::max(rulings[0].error, ruling.error);
    }
    std::ranges::stable_sort(rulings, std::greater(), [](const Ruling& ruling) {
      const double miss = ruling.slope.miss(ruling.claim.slope);
      return std::pair(ruling.standing, std::isnan(miss) ? HUGE_VAL : miss);
    });
    return rulings;
  }

  /// NaN and infinity spread to the whole column, so they are wrong only if all of it has a slope.
  Ruling rule_not_finite(const Column& column, double claim) const {
    const double largest = steepest(column);
    for (Int i = 0; i < std::ssize(column); ++i) {
      const bool is_clear = column[i].bound <= largest / 4 || weigh({i, 0}, column[i], 0).holds();
      if (!is_clear || (largest == 0 && !std::isfinite(column[i].bound)))
        return {Standing::Undecided, {i, claim}, column[i]};
    }
    const auto size = [](const Slope& slope) { return std::fmax(slope.size(), -1); };
    const auto found = std::ranges::max_element(column, {}, size);
    return {Standing::Wrong, {found - column.begin(), claim}, *found};
  }

  /// A slope of zero refutes nothing if it is the trend of a restless output. Nor does it refute
  /// what backward's own rounding leaves of terms as large as the outputs, or as 1.
  bool is_refuted_by_zero(const Claim& claim, const Slope& slope) const {
    const double change = std::abs(claim.slope) * f_.scale(variable_);
    const double size_nearby = std::abs(f_.value()[claim.output]) + f_.residue() * change;
    const bool is_still = slope.scatter <= 2 * f_.noise()[claim.output] &&
                          slope.scatter <= f_.residue() * size_nearby;
    return is_still && change > std::max(f_.residue() * f_.magnitude(), 256 * f_.tolerances().unit);
  }

  Ruling weigh(const Claim& claim, const Slope& slope, double largest) const {
    const double atol = f_.tolerances().atol;
    const double rtol = f_.tolerances().rtol;
    // An infinite entry, such as a logit that is ruled out, rightly has no derivative.
    if (!std::isfinite(f_.value()[claim.output]) || !std::isfinite(f_.point()[variable_]))
      return {claim.slope == 0 ? Standing::Right : Standing::Undecided, claim, slope};
    const double miss = slope.miss(claim.slope);
    if ((!slope.is_unseen() || is_refuted_by_zero(claim, slope)) &&
        miss > 4 * slope.bound + atol + rtol * (slope.size() + largest / 100))
      return {Standing::Wrong, claim, slope};
    const double error = std::max(miss + slope.bound, 0.0);
    if (miss + slope.bound <= atol + rtol * largest) {
      return {slope.low < slope.high ? Standing::OnKink : Standing::Right, claim, slope,
              error <= rtol * largest && error > 0 ? error / largest : 0};
    }
    const bool counts_as_zero = slope.is_unseen() &&
                                slope.scatter <= f_.residue() * f_.magnitude() &&
                                f_.is_negligible(variable_, claim.slope);
    return {counts_as_zero ? Standing::Right : Standing::Undecided, claim, slope};
  }

  const FlatFunction& f_;
  Int variable_;
  const ClaimSource& claims_;
  double longest_;
};

Doubt cause_of(const FlatFunction& f, const Ruling& ruling) {
  const double noise = f.noise()[ruling.claim.output];
  const double unit = f.tolerances().unit;
  if (std::isnan(ruling.slope.low)) return Doubt::NotFinite;
  if (ruling.slope.scatter > 100 * (noise + unit * f.magnitude())) return Doubt::Jump;
  if (unit != DBL_EPSILON) return Doubt::Float32;
  return noise > 100 * unit * f.magnitude() ? Doubt::Noise : Doubt::Rounding;
}

}  // namespace

void Findings::add_doubt(const FlatFunction& f, Int variable, autograd::GradcheckDoubt doubt) {
  constexpr std::size_t most_listed = 100;
  ++report.undecided;
  std::vector<autograd::GradcheckDoubt>& doubts = report.doubts;
  const bool is_new_cause =
      std::ranges::find(doubts, doubt.cause, &autograd::GradcheckDoubt::cause) == doubts.end();
  if (doubts.size() >= most_listed && !is_new_cause) return;
  const Place place = place_of(f.trip().variables(), variable);
  doubt.input = place.slot.position;
  doubt.index = place.index();
  doubts.push_back(doubt);
}

bool judge(const FlatFunction& f, Int variable, double largest_claim, const ClaimSource& claims,
           Findings& findings) {
  const Ruling ruling = Trial(f, variable, claims).run(largest_claim);
  const auto& [output, claim] = ruling.claim;
  const Slope& slope = ruling.slope;
  const double numerical = claim < slope.low    ? slope.low
                           : claim > slope.high ? slope.high
                                                : slope.middle();
  if (ruling.standing == Standing::Wrong) {
    findings.mismatches.push_back({variable, output, claim, numerical});
  } else if (ruling.standing == Standing::Undecided) {
    findings.add_doubt(f, variable, {0, {}, claim, numerical, slope.bound, cause_of(f, ruling)});
  } else {
    findings.report.kinks += ruling.standing == Standing::OnKink ? 1 : 0;
    findings.report.resolution = std::max(findings.report.resolution, ruling.error);
  }
  return ruling.standing == Standing::Wrong;
}

void check_fully(const FlatFunction& f, Findings& findings) {
  const Int outputs = std::ssize(f.value());
  std::vector<Numbers> rows(outputs);
  for (Int i = 0; i < outputs; ++i) rows[i] = f.row(i);
  std::vector<Claim> claims(outputs);
  for (Int j = 0; j < std::ssize(f.point()); ++j) {
    double largest = 0;
    for (Int i = 0; i < outputs; ++i) {
      claims[i] = {i, rows[i][j]};
      largest = std::max(largest, std::abs(rows[i][j]));
    }
    judge(
        f, j, largest, [&](const Column&) { return claims; }, findings);
  }
}

}  // namespace sievegrad::detail
