#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/ops/detail/default_dtype.h>

#include <atomic>
#include <utility>

namespace sievegrad {
namespace {

std::atomic<DType> default_of_process = float32;
thread_local std::optional<DType> default_of_thread;

}  // namespace

detail::FixedDefaultDType::FixedDefaultDType(DType dtype)
    : outer_(std::exchange(default_of_thread, dtype)) {}

detail::FixedDefaultDType::~FixedDefaultDType() { default_of_thread = outer_; }

DType get_default_dtype() {
  return default_of_thread.value_or(default_of_process.load(std::memory_order_relaxed));
}

void set_default_dtype(DType dtype) {
  const detail::ErrorScope scope("set_default_dtype");
  detail::refuse_in_trace({}, detail::Escape::Unrecorded);
  if (!is_floating_point(dtype)) {
    detail::fail<DTypeError>("takes a floating dtype, such as float64, but received {}.", dtype);
  }
  default_of_process.store(dtype, std::memory_order_relaxed);
}

}  // namespace sievegrad
