#include "cpu_backend.h"

#include <sievegrad/core/detail/mutex.h>

namespace sievegrad::detail {

Backend& cpu_backend() {
  static constinit Once<Backend> instance;  // Outlives every tensor.
  return instance.get([] { return new tuned::CpuBackend; });
}

}  // namespace sievegrad::detail
