#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail {

Backend& cpu_backend() { return reference_backend(); }

}  // namespace sievegrad::detail
