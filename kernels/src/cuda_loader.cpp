#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail {

Backend& cuda_backend(int index) {
  fail<DeviceError>("cuda:{} is not available: this build has no CUDA module.", index);
}

}  // namespace sievegrad::detail
