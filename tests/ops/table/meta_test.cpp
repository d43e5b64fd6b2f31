// Every operation of the table, forward and backward, on the meta device.

#include "inputs.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// All but the sizes, the count and the indices.
std::string type_text(const Tensor& x) {
  return to_string(x.layout()) + std::to_string(x.dim()) + to_string(x.dtype()) +
         to_string(x.blocksize().value_or(Shape())) +
         to_string(Shape{x.batch_dim(), x.dense_dim()}) + (x.is_masked() ? " masked" : "") +
         (x.requires_grad() ? " tracked" : "") + (x.is_leaf() ? " leaf" : "");
}

/// Of the same type, but with a count that is unknown.
Tensor uncounted(const Tensor& x) {
  if (!x.is_sparse() || x.layout() == sparse_semi_structured) return x.to("meta");
  return sparse::empty(x.shape(), {x.layout(),
                                   x.dtype(),
                                   "meta",
                                   false,
                                   x.blocksize(),
                                   x.dense_dim(),
                                   to_parts(x).tensors[0].dtype(),
                                   {},
                                   x.is_masked()});
}

/// The input at `unknown`, if there is one, loses its count.
void expect_same_types(const OpCase& op, const Tensors& inputs, const Tensors& want,
                       std::size_t unknown) {
  Tensors moved;
  for (const Tensor& x : inputs)
    moved.push_back(moved.size() == unknown ? uncounted(x) : x.to("meta"));
  const BuildingOnMeta building;
  const auto function = [&](In in) { return Tensors{op.call(in)}; };
  const Tensors got = result_and_gradients(function, moved);
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    EXPECT_TRUE(got[i].device().is_meta());
    ASSERT_EQ(type_text(got[i]), type_text(want[i])) << "tensor " << i;
    bool are_sizes_known = true;
    for (std::int64_t d = 0; d < got[i].dim(); ++d) {
      if (got[i].is_size_known(d)) {
        EXPECT_EQ(got[i].size(d), want[i].size(d)) << "tensor " << i << ", unknown " << unknown;
      } else {
        are_sizes_known = false;
        EXPECT_TRUE(i == 0 && (op.shape_needs_values || unknown < inputs.size())) << "tensor " << i;
      }
    }
    if (got[i].is_sparse() && are_sizes_known) {
      EXPECT_EQ(to_parts(got[i]).tensors[0].dtype(), to_parts(want[i]).tensors[0].dtype());
    }
    if (got[i].is_nnz_known()) {
      EXPECT_EQ(got[i].nnz(), want[i].nnz()) << "tensor " << i << ", unknown " << unknown;
    }
  }
}

void expect_same_types(const OpCase& op, const Tensors& inputs) {
  const Tensors want = result_and_gradients([&](In in) { return Tensors{op.call(in)}; }, inputs);
  expect_same_types(op, inputs, want, inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_sparse()) expect_same_types(op, inputs, want, i);
  }
}

class OnMeta : public testing::TestWithParam<OpCase> {};

TEST_P(OnMeta, GivesTheRealTypesAndNoWrongSizeOrCount) {
  const OpCase& op = GetParam();
  if (!test_device().is_cpu()) GTEST_SKIP() << "It runs no kernel of this device.";
  for (const Sample& sample : op.samples) {
    for_each_layout(sample, float64, [&](const Tensors& inputs, PlainIn) {
      expect_same_types(op, inputs);
      if (op.takes_masks && &sample == op.samples.data())
        expect_same_types(op, with_gaps(inputs, 3));
    });
  }
}

TEST(UnknownSize, IsRefusedWhileTheOthersCanBeRead) {
  const Tensor x = nonzero(ones({3, 4}, {float32, "meta"}));
  EXPECT_FALSE(x.is_size_known(0));
  EXPECT_FALSE(x.is_nnz_known());
  EXPECT_EQ(x.size(-1), 2);
  EXPECT_EQ(sum(x, 0).shape(), Shape{2});
  EXPECT_REFUSES(DeviceError, "[?, 2]", x.shape());
  EXPECT_REFUSES(DeviceError, "[?, 2]", x.size(0));
  EXPECT_REFUSES(DeviceError, "[?, 2]", x.numel());
}

INSTANTIATE_TEST_SUITE_P(Table, OnMeta, testing::ValuesIn(all_cases()), case_name);

}  // namespace
}  // namespace sievegrad::test
