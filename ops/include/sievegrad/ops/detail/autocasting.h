#pragma once

// How operations follow `autocast`.

#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/ops/detail/value.h>

namespace sievegrad::detail {

bool is_autocasting();

/// Converts the inputs as the operation's precision class says, and runs it. The operations inside
/// it keep the dtypes that it gives them.
std::vector<Tensor> run_with_autocast(const AnyOperation& operation, std::vector<Value> arguments);

/// Suspends this thread's autocast while it lives.
class WithoutAutocast {
 public:
  WithoutAutocast();
  WithoutAutocast(const WithoutAutocast&) = delete;
  WithoutAutocast& operator=(const WithoutAutocast&) = delete;
  ~WithoutAutocast();

 private:
  std::array<std::optional<DType>, 3> outer_;
};

}  // namespace sievegrad::detail
