#include <random>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

TEST(Views, ShareMemoryWhereStridesAllow) {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  const Tensor columns = slice(x, 2, {.stop = 2});
  EXPECT_EQ(reshape(columns, {6, 2}).data_ptr(), x.data_ptr());
  EXPECT_EQ(reshape(columns, {6, 2}).strides(), Shape({4, 1}));
  EXPECT_NE(reshape(columns, 12).data_ptr(), x.data_ptr());
  EXPECT_EQ(expand(x[0][0], {5, 4}).strides(), Shape({0, 1}));
}

TEST(Views, ReshapeKeepsTheOrderOfElementsUnderAnyStrides) {
  const std::vector<Shape> shapes{{24},         {2, 12}, {6, 4},    {4, 1, 6},
                                  {3, 2, 2, 2}, {8, 3},  {1, 24, 1}};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Shape shape = shapes[random() % shapes.size()];
    const auto dim = [&] { return static_cast<std::int64_t>(random() % shape.size()); };
    const std::int64_t stretched = dim();
    shape[stretched] *= 2;
    const Slice half = round % 2 == 0 ? Slice{.step = 2} : Slice{.start = shape[stretched] / 2};
    Tensor x = slice(reshape(arange(48), shape), stretched, half);
    if (round % 5 == 0) x = expand(narrow(x, dim(), 0, 1), x.shape());
    x = transpose(x, dim(), dim());
    ASSERT_EQ(reshape(x, shapes[random() % shapes.size()]).to_vector(), x.to_vector());
  }
}

TEST(Views, SlicesClipAsInPython) {
  const Tensor x = arange(5);
  EXPECT_TRUE(holds(slice(x, 0, {-2, 100}), {3, 4}));
  EXPECT_TRUE(holds(slice(x, 0, {INT64_MIN, INT64_MAX, INT64_MAX}), {0}));
  EXPECT_EQ(slice(x, 0, {4, 2}).numel(), 0);
  EXPECT_REFUSES(ValueError, "at least 1", slice(x, 0, {.step = -1}));
}

TEST(Shapes, LimitsAreStated) {
  EXPECT_REFUSES(ShapeError, "at most 12", unsqueeze(zeros(std::vector<std::int64_t>(12, 1)), 0));
  EXPECT_REFUSES(ShapeError, "do not make the shape [-1, -1]", reshape(zeros(4), {-1, -1}));
  EXPECT_REFUSES(ShapeError, "do not make the shape [0, -1]", reshape(zeros(0), {0, -1}));
  EXPECT_REFUSES(ValueError, "names dimension 1 twice", sum(zeros({2, 2}), {1, -1}));
}

}  // namespace
}  // namespace sievegrad::test
