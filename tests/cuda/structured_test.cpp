// The block and 2:4 kernels at the sizes at which they change their ways, TF32, and the check that
// tensor cores pass on first use.

#include <gmock/gmock.h>
#include <sievegrad/kernels/cuda.h>

#include <cmath>

#include "kernels/block_cases.h"
#include "kernels/two_of_four_cases.h"

namespace sievegrad::test {
namespace {

const TestPattern three_blocks{3, 2, {0, 2, 2, 3}, {0, 1, 1}};
constexpr std::array tensor_core_floats{float16, bfloat16, float32};

struct AllowTf32 {
  AllowTf32() { cuda::set_allow_tf32(true); }
  ~AllowTf32() { cuda::set_allow_tf32(false); }
};

Backend& first_gpu() { return detail::backend("cuda"); }

Array on_gpu(const std::vector<double>& values, const Shape& shape, DType dtype) {
  namespace compute = detail::compute;
  return compute::cast(compute::from_host(values.data(), shape, float64, "cuda"), dtype);
}

/// A row of four entries, of which `code` names the stored two, times `x` or transposed times `x`.
/// Empty if the GPU declines.
std::vector<double> one_group_times(int code, DType dtype, const std::vector<double>& values,
                                    const std::vector<double>& x) {
  const bool transposed = x.size() == 1;
  const detail::PlanCache plans;
  const Array positions = on_gpu({static_cast<double>(code)}, 1, uint8);
  const Array y = detail::compute::empty({transposed ? 4 : 1, 1}, dtype == int8 ? int32 : dtype,
                                         Device("cuda"));
  using enum detail::TwoOfFourKernel;
  const detail::TwoOfFourProblem problem{transposed ? TransposedSpmm : Spmm,
                                         {1, 4, positions.view().as<std::uint8_t>(), &plans},
                                         dtype};
  if (!first_gpu().supports(problem)) return {};
  first_gpu().two_of_four_spmm({problem.pattern, on_gpu(values, 2, dtype).view().data, transposed,
                                on_gpu(x, {std::ssize(x), 1}, dtype).view(), y.view()});
  return numbers_of(y);
}

/// a x, with a as the only block of a matrix.
double one_block_times(double a, double x, DType dtype) {
  const detail::PlanCache plans;
  const Array offsets = on_gpu({0, 1}, 2, int32);
  const Array y = detail::compute::empty({1, 1}, dtype, Device("cuda"));
  first_gpu().block_spmm({{1, 1, 1, int32, offsets.view().data, offsets.view().data, &plans},
                          on_gpu({a}, {1, 1, 1}, dtype).view()},
                         on_gpu({x}, {1, 1}, dtype).view(), {}, y.view(), {});
  return numbers_of(y)[0];
}

using testing::ElementsAre;
using testing::IsEmpty;

/// TF32 has ten bits after the point, and rounds this up to the last of them.
constexpr double fine = 1 + 0x1.8p-11;
constexpr double rounded = 1 + 0x1p-10;

TEST(TensorCores, TakeHalvesAndBytes) {
  for (const DType dtype : {float16, bfloat16, int8}) {
    EXPECT_THAT(one_group_times(0xd, dtype, {2, -3}, {1, 5, 25, 100}), ElementsAre(-290));
  }
}

TEST(TensorCores, RoundFloat32OnlyOnRequest) {
  ASSERT_FALSE(cuda::allow_tf32());
  EXPECT_EQ(one_block_times(fine, 1, float32), fine);
  EXPECT_THAT(one_group_times(0x8, float32, {fine, 0}, {1, 1, 1, 1}), IsEmpty());
  const AllowTf32 tf32;
  EXPECT_EQ(one_block_times(fine, 1, float32), rounded);
  EXPECT_EQ(one_block_times(1, fine, float32), rounded);
  EXPECT_EQ(one_block_times(fine, 1, float64), fine);
  EXPECT_THAT(one_group_times(0x8, float32, {fine, 0}, {1, 1, 1, 1}), ElementsAre(rounded));
}

TEST(TensorCores, RoundDenseProductsOnlyOnRequest) {
  const auto product = [](DType dtype) {
    return numbers_of(detail::compute::gemm(on_gpu(std::vector(4096, fine), {1, 64, 64}, dtype),
                                            on_gpu(std::vector(4096, 1.0), {1, 64, 64}, dtype)))[0];
  };
  EXPECT_EQ(product(float32), 64 * fine);
  const AllowTf32 tf32;
  EXPECT_NE(product(float32), 64 * fine);
  EXPECT_EQ(product(float64), 64 * fine);
}

TEST(TensorCores, TakeFloat32OnlyIfItIsOneOfTwo) {
  const AllowTf32 tf32;
  for (const int code : {0x4, 0xe}) {
    EXPECT_THAT(one_group_times(code, float32, {1, 1}, {1, 1, 1, 1}), IsEmpty());
  }
}

TEST(TensorCores, NeverMultiplyUnstoredEntries) {
  const AllowTf32 tf32;
  for (const DType dtype : tensor_core_floats) {
    EXPECT_THAT(one_group_times(0x9, dtype, {2, 3}, {NAN, 1, 10, INFINITY}), ElementsAre(32));
    EXPECT_THAT(one_group_times(0x9, dtype, {2, -3}, {INFINITY}),
                ElementsAre(0, INFINITY, -INFINITY, 0));
    EXPECT_THAT(one_group_times(0x9, dtype, {2, -3}, {NAN}),
                ElementsAre(0, testing::IsNan(), testing::IsNan(), 0));
  }
}

TEST(Sizes, MultipliesBlocksOfSeveralPatches) {
  expect_block_products_conform(three_blocks, {72, 40}, {.dtype = float16, .width = 140}, 1);
  expect_block_products_conform(three_blocks, {8, 264}, {.dtype = float64, .width = 9}, 1);
  const AllowTf32 tf32;
  expect_block_products_conform(three_blocks, {33, 17}, {.width = 37}, 1);
}

TEST(Sizes, SplitsTheBlockGradientOfAWideInput) {
  const detail::BlockProblem wide{detail::BlockKernel::Sddmm, bfloat16, 48, 32, 16, 16, 3, 2100};
  ASSERT_GT(first_gpu().parameters(wide).back().usual, 1);
  expect_block_products_conform(three_blocks, {16, 16}, {.dtype = bfloat16, .width = wide.width});
}

TEST(Sizes, MultipliesTwoOfFourInSeveralPatchesAndSteps) {
  const AllowTf32 tf32;
  for (const DType dtype : {float16, bfloat16, float32, int8}) {
    const Order order = output_orders[random_below(2)];
    expect_two_of_four_conforms({.rows = 70,
                                 .columns = dtype == int8 ? 532 : 276,
                                 .width = dtype == float16 ? 131 : 37,
                                 .dtype = dtype,
                                 .result_dtype = dtype == int8 ? int32 : dtype,
                                 .input_order = order,
                                 .output_order = order,
                                 .one_of_two = dtype == float32});
  }
}

/// In a process of its own, with SIEVEGRAD_WRONG_LAYOUT set for the emulator.
TEST(WrongLayout, MakesTensorCoresStepAsideAndSaySoOnce) {
  const char* layout = std::getenv("SIEVEGRAD_WRONG_LAYOUT");
  ASSERT_NE(layout, nullptr);
  const bool spoils_dense = std::string(layout) == "fragments";
  const AllowTf32 tf32;
  testing::internal::CaptureStderr();
  for (const DType dtype : tensor_core_floats) {
    expect_block_products_conform(three_blocks, {16, 16}, {.dtype = dtype, .width = 20});
    expect_two_of_four_conforms(
        {.rows = 20, .columns = 72, .width = 9, .dtype = dtype, .one_of_two = true});
  }
  for (const DType dtype : {float16, bfloat16, float32, int8}) {
    EXPECT_THAT(one_group_times(0x8, dtype, {1, 1}, {1, 1, 1, 1}), IsEmpty());
  }
  EXPECT_EQ(one_block_times(fine, 1, float32), spoils_dense ? fine : rounded);

  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(warnings, '\n'), spoils_dense ? 7 : 4) << warnings;
  for (const std::string type : {"float16", "bfloat16", "TF32", "int8"}) {
    const std::string verdict = " kernel for " + type + " differs from the plain kernel";
    EXPECT_THAT(warnings, testing::HasSubstr("mma.sp" + verdict));
    EXPECT_EQ(warnings.find("mma" + verdict) != std::string::npos, spoils_dense && type != "int8");
  }
}

}  // namespace
}  // namespace sievegrad::test
