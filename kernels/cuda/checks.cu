#include "checks.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <class C>
__global__ void check_range_kernel(const __grid_constant__ DeviceCheck range, Elements in, Int* out,
                                   Int count) {
  const Int i = thread_number();
  if (i >= count) return;
  const C value = in.load<C>(i);
  const bool passes = range.passes(value);
  if constexpr (std::is_integral_v<C>) out[i] = passes ? value : 0;
  if (!passes) range.report(i, value, [&](Int other) { return !range.passes(in.load<C>(other)); });
}

__global__ void checks_passed_kernel(const CheckRecord* record, bool* out) {
  if (threadIdx.x == 0) *out = !record->has_failed;
}

}  // namespace

void Gpu::check_range(const RangeCheck& range, const View& in, const View& out) {
  with_computed_type(in.dtype, [&]<class C>(C) {
    launch_checking(*this, check_range_kernel<C>, threads_for(in.numel()),
                    DeviceCheck(*this, range), Elements(in), out.as<Int>(), in.numel());
  });
}

bool Gpu::has_open_checks() { return has_open_checks_; }

void Gpu::checks_passed(const View& out) {
  launch(*this, checks_passed_kernel, {.threads = warp_size}, check_record(), out.as<bool>());
}

std::optional<FailedCheck> Gpu::take_failed_check() {
  const StreamLock lock(*this);
  if (!has_open_checks_) return {};
  CheckRecord record{};
  check(cudaMemcpyAsync(&record, check_record(), sizeof(record), cudaMemcpyDeviceToHost, stream_),
        "copying from the GPU");
  check(cudaStreamSynchronize(stream_), "running queued work");
  has_open_checks_ = false;
  if (!record.has_failed) return {};
  check(cudaMemsetAsync(check_record(), 0, sizeof(record), stream_), "clearing a failed check");
  return FailedCheck{std::bit_cast<RangeCheck>(record.check), record.position, record.integer,
                     record.real};
}

}  // namespace sievegrad::detail::gpu
