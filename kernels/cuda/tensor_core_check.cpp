// Before a GPU's tensor cores are first used for a dtype, they must match the CSR kernel on a
// small product of whole numbers, whose sums are exact in any order.
//
// If they differ, one warning on standard error says that the kernel steps aside. Blocks then take
// plain arithmetic in float32, 2:4 takes the CSR kernels, and attention leaves its tiles. `make
// gpu-check` fails on that warning.

#include <cstdio>
#include <random>
#include <vector>

#include "device_array.h"
#include "tensor_cores.h"

namespace sievegrad::detail::gpu {
namespace {

/// One matrix in three forms, and a dense factor. The sizes are ragged, and span several warps and
/// several steps in every dtype.
struct TrialOperands {
  static constexpr Int rows = 41;
  static constexpr Int columns = 152;
  static constexpr Int width = 35;

  explicit TrialOperands(bool one_of_two) {
    // Each is two positions within a group. The first four have one in each half.
    constexpr std::uint8_t codes[] = {0x8, 0xc, 0x9, 0xd, 0x4, 0xe};
    std::minstd_rand random(1);
    const auto draw = [&] { return static_cast<float>(random() % 15) - 7; };
    for (Int group = 0; group < rows * columns / 4; ++group) {
      const std::uint8_t code = codes[random() % (one_of_two ? 4 : 6)];
      positions[group / 2] |= code << group % 2 * 4;
      for (const int position : {code & 3, code >> 2}) {
        indices.push_back(static_cast<std::int32_t>((4 * group + position) % columns));
        values.push_back(dense[4 * group + position] = draw());
      }
    }
    for (Int row = 0; row <= rows; ++row) offsets.push_back(row * columns / 2);
    for (float& number : x) number = draw();
  }

  std::vector<float> values, dense = std::vector<float>(rows * columns);
  std::vector<std::uint8_t> positions = std::vector<std::uint8_t>(rows * columns / 8);
  std::vector<std::int32_t> offsets, indices;
  std::vector<float> x = std::vector<float>(columns * width);
};

template <class T>
DeviceArray uploaded(Gpu& gpu, const std::vector<T>& items, const Shape& shape) {
  DeviceArray array(gpu, dtype_of<T>, shape);
  gpu.upload(items.data(), array.data(), items.size() * sizeof(T));
  return array;
}

bool matches_csr_kernel(Gpu& gpu, Instruction instruction, DType dtype) {
  constexpr Int rows = TrialOperands::rows;
  constexpr Int columns = TrialOperands::columns;
  constexpr Int width = TrialOperands::width;
  constexpr Int stored = rows * columns / 2;
  const TrialOperands host(dtype == float32);
  const DeviceArray values = uploaded(gpu, host.values, stored);
  const DeviceArray x = uploaded(gpu, host.x, {columns, width});
  const auto result_of = [&](const auto& product) {
    const PlanCache plans;
    const DeviceArray y(gpu, float32, {rows, width});
    gpu.fill(0.5, y.view());  // The memory may still hold the other product's answer.
    product(&plans, y.view());
    std::vector<float> result(rows * width);
    gpu.download(y.data(), result.data(), result.size() * sizeof(float));
    return result;
  };
  const auto by_csr = [&](const PlanCache* plans, const View& y) {
    const DeviceArray offsets = uploaded(gpu, host.offsets, rows + 1);
    const DeviceArray indices = uploaded(gpu, host.indices, stored);
    gpu.spmm({{rows, columns, stored, int32, offsets.data(), indices.data(), plans}, values.data()},
             x.view(), nullptr, y);
  };
  const DeviceArray narrow_x = converted(gpu, x.view(), dtype);
  const auto as_one_block = [&](const PlanCache* plans, const View& y) {
    const DeviceArray offsets = uploaded<std::int32_t>(gpu, {0, 1}, 2);
    const DeviceArray block =
        converted(gpu, uploaded(gpu, host.dense, {1, rows, columns}).view(), dtype);
    // The first offset serves as the only index too.
    multiply_blocks(gpu, true,
                    {{1, 1, 1, int32, offsets.data(), offsets.data(), plans}, block.view()},
                    narrow_x.view(), {}, y, {});
  };
  const auto as_two_of_four = [&](const PlanCache* plans, const View& y) {
    const DeviceArray positions = uploaded(gpu, host.positions, stored / 4);
    const DeviceArray narrow_values = converted(gpu, values.view(), dtype);
    multiply_on_sparse_cores(gpu, {.pattern = {rows, columns, positions.as<std::uint8_t>(), plans},
                                   .values = narrow_values.data(),
                                   .x = narrow_x.view(),
                                   .y = y});
  };
  return result_of(by_csr) ==
         (instruction == Instruction::Mma ? result_of(as_one_block) : result_of(as_two_of_four));
}

std::string operand_name(DType dtype) {
  return std::string(dtype == float32 ? "TF32" : info_of(dtype).name);
}

}  // namespace

bool Gpu::uses_tensor_cores(Instruction instruction, DType dtype) {
  const bool is_sparse = instruction == Instruction::MmaSp;
  if (!(is_half(dtype) || (dtype == float32 && allow_tf32_) || (dtype == int8 && is_sparse))) {
    return false;
  }
  const std::lock_guard lock(verdicts_mutex_);
  const auto known = verdicts_.find({instruction, dtype});
  if (known != verdicts_.end()) return known->second;
  const bool passes = matches_csr_kernel(*this, instruction, dtype);
  if (!passes) {
    std::fprintf(stderr,
                 "sievegrad: warning: on cuda:%d (%s), the %s kernel for %s differs from the plain "
                 "kernel, and steps aside. Results stay right, but come more slowly. Please report "
                 "this.\n",
                 index_, name_.c_str(), is_sparse ? "mma.sp" : "mma", operand_name(dtype).c_str());
  }
  return verdicts_[{instruction, dtype}] = passes;
}

}  // namespace sievegrad::detail::gpu
