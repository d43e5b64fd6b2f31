#include <gtest/gtest.h>
#include <sievegrad/core/error.h>
#include <sievegrad/kernels/detail/coordinate_search.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

const std::vector<KernelParameter> two_parameters{{"a", {1, 2, 3, 4}, 2}, {"b", {10, 20, 30}, 20}};

/// Least at (4, 30), and the best `a` depends on `b`.
double valley(Tuning t) { return 1.0 + std::abs(t[0] - t[1] / 10 - 1) + 3 * std::abs(t[1] - 30); }
bool always(Tuning) { return true; }

TEST(CoordinateSearch, FollowsAValleyFromABadStart) {
  const SearchResult found = coordinate_search(two_parameters, {1, 10}, {valley, always}, 1e9);
  EXPECT_EQ(found.best, (std::vector<Int>{4, 30}));
  EXPECT_EQ(found.best_seconds, 1);
  EXPECT_EQ(found.usual_seconds, 32);
  EXPECT_EQ(found.start_seconds, 62);
}

TEST(CoordinateSearch, GoesOnAfterNoiseHidEveryGain) {
  // The first sweep races four and then three candidates, five times each.
  int calls = 0;
  const Trials trials{[&](Tuning t) { return ++calls <= 35 ? 70 : valley(t); }, always};
  EXPECT_EQ(coordinate_search(two_parameters, {1, 10}, trials, 1e9).best,
            (std::vector<Int>{4, 30}));
}

TEST(CoordinateSearch, NeverPicksAWrongCandidate) {
  const Trials trials{valley, [](Tuning t) { return t[0] != 4; }};
  const SearchResult found = coordinate_search(two_parameters, {4, 10}, trials, 1e9);
  EXPECT_EQ(found.best, (std::vector<Int>{3, 30}));
  EXPECT_EQ(found.rejected, 2);
  EXPECT_THROW(
      coordinate_search(two_parameters, {1, 10}, {valley, [](Tuning) { return false; }}, 1), Error);
}

TEST(CoordinateSearch, KeepsTheUsualChoicesIfTimeRunsOutAboveThem) {
  const SearchResult found = coordinate_search(two_parameters, {4, 10}, {valley, always}, 1);
  EXPECT_EQ(found.best, (std::vector<Int>{2, 20}));
  EXPECT_EQ(found.end_seconds, 61);
}

}  // namespace
}  // namespace sievegrad::detail
