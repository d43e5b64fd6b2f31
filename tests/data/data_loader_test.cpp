#include <algorithm>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

TEST(DataLoader, ShufflesRowsTogetherAndVisitsEachOnce) {
  const Tensor numbers = arange(10, on_device(int64));
  const data::DataLoader loader({numbers, numbers * 2}, {.batch_size = 4, .shuffle = true});
  const auto pass = [&] {
    Tensors seen;
    for (const Tensors& batch : loader) {
      EXPECT_TRUE(equal(batch[0] * 2, batch[1]));
      seen.push_back(batch[0]);
    }
    EXPECT_EQ(seen.size(), 3);
    return cat(seen).to_vector();
  };
  std::vector<double> first = pass();
  EXPECT_NE(first, pass());
  std::sort(first.begin(), first.end());
  EXPECT_EQ(first, numbers.to_vector());
  EXPECT_EQ(data::DataLoader({numbers}, {.batch_size = 4, .drop_last = true}).size(), 2);
  EXPECT_REFUSES(ShapeError, "same count of rows", data::DataLoader({numbers, zeros(3)}));
}

}  // namespace
}  // namespace sievegrad::test
