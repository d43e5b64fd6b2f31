#include "../sparse_cases.h"

namespace sievegrad::test {
namespace {

namespace compute = detail::compute;

/// A matrix as one backend takes it: in panels, or as it lies.
class ChainOperand {
 public:
  ChainOperand(Backend& kernels, const View& matrix, bool in_panels)
      : kernels_(kernels), matrix_(matrix) {
    if (!in_panels) return;
    const Int width = std::min(kernels.panel_width(matrix.dtype), matrix.shape[1]);
    panels_ = compute::empty({matrix.shape[1] / width, matrix.shape[0], width}, matrix.dtype, cpu);
    matrix_.shape = panels_.shape();
    matrix_.strides = {width * matrix.strides[1], matrix.strides[0], matrix.strides[1]};
    kernels.copy(matrix_, panels_.view());
  }

  View view() const { return panels_.defined() ? panels_.view() : matrix_; }
  void write_back() const {
    if (panels_.defined()) kernels_.copy(panels_.view(), matrix_);
  }

 private:
  Backend& kernels_;
  View matrix_;
  Array panels_;
};

void expect_layer_conforms(const TestPattern& pattern, const SparseCase& setup, bool is_first,
                           bool is_last) {
  TRACE_CASE(setup.dtype, setup.width, is_first, is_last);
  enum Role {
    Offsets,
    Indices,
    Values,
    Bias,
    X,
    Dy,
    Y,
    Dvalues,
    Dx,
    DvaluesAlone,
    DxAlone,
    Linear
  };
  const DType dtype = setup.dtype;
  const Int stored = pattern.offsets.back();
  const Shape in{pattern.columns, setup.width};
  const Shape out{pattern.rows, setup.width};
  const auto both_ways = [&](Backend& kernels, const Views& v) {
    const detail::PlanCache plans;
    const detail::SparseMatrix a{pattern.compressed(v[Offsets], v[Indices], plans), v[Values].data};
    const ChainOperand x(kernels, v[X], !is_first), dy(kernels, v[Dy], !is_last);
    const ChainOperand y(kernels, v[Y], !is_last), linear(kernels, v[Linear], !is_last);
    const ChainOperand dx(kernels, v[Dx], !is_first), dx_alone(kernels, v[DxAlone], !is_first);
    kernels.chained_spmm(a, x.view(), v[Bias].data, y.view(), true);
    kernels.chained_spmm(a, x.view(), nullptr, linear.view(), false);
    kernels.chained_spmm_backward(a, x.view(), dy.view(), v[Dvalues], dx.view());
    kernels.chained_spmm_backward(a, x.view(), dy.view(), v[DvaluesAlone], {});
    kernels.chained_spmm_backward(a, x.view(), dy.view(), {}, dx_alone.view());
    for (const ChainOperand* result : {&y, &linear, &dx, &dx_alone}) result->write_back();
  };
  const Order order = setup.output_order;
  expect_conforms(
      {integers(pattern.offsets, setup.index_dtype), integers(pattern.indices, setup.index_dtype),
       input(dtype, stored, Fill::Whole), input(dtype, pattern.rows, Fill::Whole),
       dense_input(setup, in), dense_input(setup, out), output(dtype, out, order),
       output(dtype, stored), output(dtype, in, order), output(dtype, stored),
       output(dtype, in, order), output(dtype, out, order)},
      both_ways);
}

TEST(ReluChain, TakesEachPlaceInTheChain) {
  const TestPattern pattern = random_pattern(90, 130, {300, 0, 150});
  const Order by_column = Order::ColumnMajor;
  for (const auto& [is_first, is_last] : {std::pair(true, false), {false, false}, {false, true}}) {
    expect_layer_conforms(pattern, {float32, int32, 128, by_column, by_column}, is_first, is_last);
    expect_layer_conforms(pattern, {float64, int64, 64, Order::Gapped}, is_first, is_last);
    expect_layer_conforms(pattern, {.width = 16, .fill = Fill::Special}, is_first, is_last);
  }
}

TEST(ReluChain, SpansSeveralBlocksAndPanelsThatThreadsShare) {
  expect_layer_conforms(random_pattern(24, 20000, {300}), {.width = 64}, false, false);
  expect_layer_conforms(random_pattern(2100, 40, {300}), {.width = 128}, false, false);
}

}  // namespace
}  // namespace sievegrad::test
