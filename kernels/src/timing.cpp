#include <fmt/format.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/timing.h>
#include <sievegrad/kernels/runtime.h>

namespace sievegrad::detail {

void wait_for(Device device) {
  backend(device).synchronize();
  compute::raise_failed_check(device);
}

std::string describe_device(Device device) {
  if (!device.is_cpu()) return to_string(device);
  const int threads = get_num_threads();
  return fmt::format("{} thread{} with {}", threads, threads == 1 ? "" : "s", simd_target());
}

}  // namespace sievegrad::detail
