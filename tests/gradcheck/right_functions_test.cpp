#include <random>

#include "gradcheck.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

using namespace autograd;
using namespace detail::runner;

/// Ordinary values, whole numbers with many ties and zeros, or values over six orders of magnitude.
Tensor awkward_matrix(std::mt19937& random, bool has_groups) {
  const auto side = [&] { return static_cast<std::int64_t>(2 + random() % 5); };
  const Tensor a = sparse::random({side(), has_groups ? 4 : side()}, 0.6, {sparse_coo, float64});
  const Tensor values = a.values();
  const auto kind = random() % 3;
  const Tensor chosen = kind == 0   ? values
                        : kind == 1 ? round(values)
                                    : values * pow(10, rand_like(values) * 6 - 5);
  // One ordinary entry at the start, so that every case has something to check.
  return a.with_values(chosen) + sparse_coo_tensor(whole({{0}, {0}}), real({0.3}), a.shape());
}

TEST(RightFunctions, RaiseNoFalseAlarmInAThousandSeededRuns) {
  const std::vector<NamedCase> cases = cli::builtin_cases();
  int runs = 0;
  int refused = 0;
  int undecided = 0;
  for (std::uint64_t seed = 1; runs < 1000; ++seed) {
    std::mt19937 random(seed);
    manual_seed(seed);
    const NamedCase& entry = cases[seed % cases.size()];
    const std::string layout = entry.layouts[random() % entry.layouts.size()];
    const Tensor matrix = awkward_matrix(random, layout == "semi_structured");
    const DType dtype = random() % 4 == 0 ? float32 : float64;
    const auto make = [&](const Tensor&) {
      GradcheckCase made = entry.make(matrix);
      made.options = {};
      for (Tensor& x : made.inputs) x = x.detach().to(dtype).requires_grad_();
      return made;
    };
    const CasePlan plan{.layouts = {layout}, .fast_mode = random() % 2 == 0, .seed = seed};
    const CaseOutcome outcome =
        run_cases({{entry.name, make, entry.layouts, entry.jumps_from_order}}, plan)[0];
    const bool had_nothing = outcome.summary.find("nothing to check") != std::string::npos;
    ++(had_nothing ? refused : runs);
    undecided += outcome.verdict == Verdict::Undecided && dtype == float64 ? 1 : 0;
    EXPECT_TRUE(outcome.verdict != Verdict::Failed || had_nothing)
        << seed << ", " << entry.name << ", " << outcome.layout << ", " << dtype << ": "
        << outcome.summary;
    ASSERT_LT(refused, 30);
  }
  EXPECT_LE(undecided, 15);
}

}  // namespace
}  // namespace sievegrad::test
