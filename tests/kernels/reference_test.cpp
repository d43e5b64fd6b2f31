// The reference backend against cases worked by hand. Every other test leans on it.

#include <cmath>

#include "conformance.h"

namespace sievegrad::test {
namespace {

using detail::BinaryOp;
using detail::ReduceOp;
using detail::UnaryOp;
using Numbers = std::vector<double>;

class Reference : public testing::Test {
 protected:
  View in(const Shape& shape, const Numbers& values, DType dtype = float64) {
    return keep(numbers(dtype, shape, values));
  }
  View index(const std::vector<Int>& values) { return keep(integers(values)); }
  View out(const Shape& shape, DType dtype = float64) { return keep(output(dtype, shape)); }
  View keep(const Operand& operand) {
    memory_.push_back(operand.memory);
    return operand.within(operand.memory);
  }

  Backend& kernels = detail::reference_backend();

 private:
  std::vector<Array> memory_;
};

TEST_F(Reference, CastsSaturateThroughInt64) {
  const View y = out(4, int32);
  kernels.copy(in(4, {-2.9, NAN, 0x1p32 + 5, INFINITY}), y);
  EXPECT_EQ(values_of(y), (Numbers{-2, 0, 5, -1}));
}

TEST_F(Reference, ElementwiseFormulas) {
  const View y = out(3);
  kernels.unary(UnaryOp::Round, in(3, {0.5, 1.5, -2.5}), y);
  EXPECT_EQ(values_of(y), (Numbers{0, 2, -2}));
  kernels.unary(UnaryOp::Gelu, in(3, {0, 1, -1}), y);
  EXPECT_NEAR(values_of(y)[1], 0.8413447460685429, 1e-15);
  kernels.unary_gradient(UnaryOp::Gelu, in(3, {1, 1, 1}), in(3, {0, 1, -1}), y);
  EXPECT_NEAR(values_of(y)[1], 0.8413447460685429 + 0.24197072451914337, 1e-15);
  kernels.binary(BinaryOp::Remainder, in(3, {7, -7, 7}), in(3, {3, 3, -3}), y);
  EXPECT_EQ(values_of(y), (Numbers{1, 2, -2}));
  kernels.unary_gradient(UnaryOp::Relu, in(3, {5, 6, 7}), in(3, {1, 0, -1}), y);
  EXPECT_EQ(values_of(y), (Numbers{5, 0, 0}));
  kernels.unary({UnaryOp::LeakyRelu, 0.25}, in(3, {2, 0, -2}), y);
  EXPECT_EQ(values_of(y), (Numbers{2, 0, -0.5}));
  kernels.unary(UnaryOp::GeluTanh, in(3, {0, 1, -1}), y);
  EXPECT_NEAR(values_of(y)[1], 0.5 * (1 + std::tanh(0.7978845608028654 * 1.044715)), 1e-15);
  kernels.binary(BinaryOp::Sub, Scalar(10), in(3, {1, 2, 3}), y);
  EXPECT_EQ(values_of(y), (Numbers{9, 8, 7}));
  kernels.where(in(3, {1, 0, 1}, boolean), in(3, {1, 2, 3}), in(3, {4, 5, 6}), y);
  EXPECT_EQ(values_of(y), (Numbers{1, 5, 3}));
  const View whole = out(3, int64);
  kernels.binary(BinaryOp::FloorDivide, index({7, -7, 7}), index({2, 2, 0}), whole);
  EXPECT_EQ(values_of(whole), (Numbers{3, -4, 0}));
}

TEST_F(Reference, Reductions) {
  const View x = in({1, 3, 2}, {1, 5, 4, 5, 2, -1});
  const View y = out({1, 2});
  kernels.reduce(ReduceOp::Sum, x, y);
  EXPECT_EQ(values_of(y), (Numbers{7, 9}));
  kernels.reduce(ReduceOp::Prod, x, y);
  EXPECT_EQ(values_of(y), (Numbers{8, -25}));
  kernels.reduce(ReduceOp::Min, x, y);
  EXPECT_EQ(values_of(y), (Numbers{1, -1}));
  const View positions = out({1, 2}, int64);
  kernels.arg_reduce(ReduceOp::Max, x, positions);
  EXPECT_EQ(values_of(positions), (Numbers{1, 0}));
  kernels.softmax_rows({.rows = 1, .in = in({1, 2}, {0, std::log(3)}), .out = y});
  EXPECT_DOUBLE_EQ(values_of(y)[1], 0.75);
}

TEST_F(Reference, Products) {
  const View x = in({3, 2}, {1, 2, 3, 4, 5, 6});
  const View dense = out({1, 2, 1});
  kernels.gemm(in({1, 2, 2}, {1, 2, 3, 4}), in({1, 2, 1}, {5, 6}), dense);
  EXPECT_EQ(values_of(dense), (Numbers{17, 39}));

  // [[2, ., 3], [., 4, .]]
  const detail::SparseMatrix a{{2, 3, 3, int64, index({0, 2, 3}).data, index({0, 2, 1}).data},
                               in(3, {2, 3, 4}).data};
  const View y = out({2, 2});
  kernels.spmm(a, x, in(2, {100, 200}).data, y);
  EXPECT_EQ(values_of(y), (Numbers{117, 122, 212, 216}));
  const View dvalues = out(3);
  const View dx = out({3, 2});
  kernels.spmm_backward(a, x, in({2, 2}, {1, 10, -1, 2}), dvalues, dx);
  EXPECT_EQ(values_of(dvalues), (Numbers{21, 65, 5}));
  EXPECT_EQ(values_of(dx), (Numbers{2, 20, -4, 8, 3, 30}));
}

TEST_F(Reference, Moves) {
  const View x = in({1, 3, 1}, {10, 20, 30});
  const View y = out({1, 3, 1});
  kernels.gather(x, index({2, -1, 2}), y);
  EXPECT_EQ(values_of(y), (Numbers{30, 0, 30}));
  kernels.scatter(x, index({1, 0, -1}), y);
  EXPECT_EQ(values_of(y), (Numbers{20, 10, 30}));
  kernels.segment_reduce(ReduceOp::Sum, x, index({0, 2, 2, 3}), index({2, 0, 1}), y);
  EXPECT_EQ(values_of(y), (Numbers{40, 0, 20}));
}

TEST_F(Reference, IndexWork) {
  const View y = out(3, int64);
  const View order = out(3, int64);
  kernels.sort(index({5, -1, 5}), y, order);
  EXPECT_EQ(values_of(y), (Numbers{-1, 5, 5}));
  EXPECT_EQ(values_of(order), (Numbers{1, 0, 2}));
  kernels.cumsum(index({1, 2, 3}), y);
  EXPECT_EQ(values_of(y), (Numbers{1, 3, 6}));
  kernels.lower_bound(index({1, 3, 3}), index({3, 0, 4}), y);
  EXPECT_EQ(values_of(y), (Numbers{1, 0, 3}));
  kernels.nonzero(in(5, {0, 1, 1, 0, 1}, boolean), y);
  EXPECT_EQ(values_of(y), (Numbers{1, 2, 4}));
  const View best{y.data, int64, {1, 3}, {3, 1}};
  kernels.top_k(in({1, 5}, {-0.0, 0, 7, -1, NAN}), true, best);
  EXPECT_EQ(values_of(y), (Numbers{0, 2, 4}));
  kernels.top_k(in({1, 5}, {NAN, 0, 7, -1, -0.0}), false, best);
  EXPECT_EQ(values_of(y), (Numbers{1, 3, 4}));
}

TEST_F(Reference, RandomBitsArePhiloxsKnownAnswer) {
  // Philox4x32-10 of a zero counter and key.
  const View bits = out(2, int64);
  kernels.random(detail::Distribution::Bits, {}, bits);
  EXPECT_EQ(bits.as<Int>()[0], Int{0x6627e8d5e169c58d >> 1});
  EXPECT_EQ(bits.as<Int>()[1], Int{0xbc57ac4c9b00dbd8 >> 1});
  const View uniform = out(1, float32);
  kernels.random(detail::Distribution::Uniform, {}, uniform);
  EXPECT_EQ(values_of(uniform)[0], 0x6627e8 * 0x1p-24);
}

TEST_F(Reference, SgdWithNesterovMomentum) {
  const View value = in(1, {1});
  const View velocity = in(1, {4});
  kernels.sgd_step({.lr = 0.25, .momentum = 0.5, .weight_decay = 1, .nesterov = true}, value,
                   in(1, {1}).data, velocity.data);
  EXPECT_EQ(values_of(velocity)[0], 4);
  EXPECT_EQ(values_of(value)[0], 0);
}

TEST_F(Reference, RegrownValuesFirstAdamStepIsTheLearningRate) {
  const View value = in(1, {1});
  const std::int32_t growth_steps = 999;
  kernels.adam_step({.lr = 0.25, .beta1 = 0.9, .beta2 = 0.999, .step = 1000}, value,
                    in(1, {-7}).data, in(1, {0}).data, in(1, {0}).data, &growth_steps);
  EXPECT_NEAR(values_of(value)[0], 1.25, 1e-12);
}

}  // namespace
}  // namespace sievegrad::test
