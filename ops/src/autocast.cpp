#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/autocast.h>
#include <sievegrad/ops/detail/autocasting.h>

namespace sievegrad {

using namespace detail;

namespace {

thread_local AutocastState autocast_dtypes;

std::optional<DType>& autocast_dtype(DeviceType type) {
  return autocast_dtypes.at(static_cast<std::size_t>(type));
}

}  // namespace

autocast::autocast(Device device, const AutocastOptions& options)
    : device_type_(device.type()), outer_(autocast_dtype(device_type_)) {
  if (options.enabled && options.dtype != bfloat16 && options.dtype != float16) {
    fail<DTypeError>(
        "autocast: the dtype is {}, but must be bfloat16 or float16. To keep float32, disable it.",
        options.dtype);
  }
  autocast_dtype(device_type_) = options.enabled ? std::optional(options.dtype) : std::nullopt;
  ++interceptions;
}

autocast::~autocast() {
  autocast_dtype(device_type_) = outer_;
  --interceptions;
}

bool is_autocast_enabled(Device device) { return autocast_dtype(device.type()).has_value(); }

bool detail::is_autocasting() {
  return std::ranges::any_of(autocast_dtypes, &std::optional<DType>::has_value);
}

WithoutAutocast::WithoutAutocast() : outer_(std::exchange(autocast_dtypes, {})) {}

WithoutAutocast::~WithoutAutocast() { autocast_dtypes = outer_; }

AutocastState detail::autocast_state() { return autocast_dtypes; }

AutocastAs::AutocastAs(const AutocastState& state) {
  autocast_dtypes = state;
  ++interceptions;
}

AutocastAs::~AutocastAs() { --interceptions; }

Tensor detail::autocast_input(const Tensor& x, Precision precision) {
  if (precision == Precision::Given || !x.defined()) return x;
  const std::optional<DType> half = autocast_dtype(x.device().type());
  if (!half || !is_floating_point(x.dtype()) || x.dtype() == float64) return x;
  const WithoutAutocast suspended;
  return x.to(precision == Precision::Lowered ? *half : float32);
}

}  // namespace sievegrad
