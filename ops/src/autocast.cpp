#include <sievegrad/ops/autocast.h>
#include <sievegrad/ops/detail/autocasting.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad {

using namespace detail;

namespace {

/// The half type for each DeviceType on which autocast is enabled.
thread_local std::array<std::optional<DType>, 3> autocast_dtypes;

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

std::vector<Tensor> detail::run_with_autocast(const AnyOperation& operation,
                                              std::vector<Value> arguments) {
  const auto halves = autocast_dtypes;
  const WithoutAutocast suspended;
  const Precision precision = operation.traits.precision;
  const CastRule is_cast = operation.traits.is_cast;
  for (std::size_t i = 0; precision != Precision::Given && i < arguments.size(); ++i) {
    if (is_cast != nullptr && !is_cast(arguments, i)) continue;
    for (Tensor& x : tensors_in(arguments[i])) {
      if (!x.defined() || !is_floating_point(x.dtype()) || x.dtype() == float64) continue;
      if (const auto half = halves.at(static_cast<std::size_t>(x.device().type()))) {
        x = x.to(precision == Precision::Lowered ? *half : float32);
      }
    }
  }
  return operation.run(arguments);
}

}  // namespace sievegrad
