#include "cpu_backend.h"

namespace sievegrad::detail {

Backend& cpu_backend() {
  static Backend* const instance = new tuned::CpuBackend;  // Outlives every tensor.
  return *instance;
}

}  // namespace sievegrad::detail
