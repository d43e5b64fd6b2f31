#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/mutex.h>

#include <cstring>

#include "reference_backend.h"

namespace sievegrad::detail {

Backend& reference_backend() {
  static constinit Once<Backend> instance;  // Outlives every tensor.
  return instance.get([] { return new ReferenceBackend; });
}

void* ReferenceBackend::allocate(Int bytes) { return host_allocate(bytes); }

void ReferenceBackend::release(void* data, Int bytes) noexcept { host_free(data, bytes); }

void ReferenceBackend::upload(const void* host, void* device, Int bytes) {
  std::memcpy(device, host, bytes);
}

void ReferenceBackend::download(const void* device, void* host, Int bytes) {
  std::memcpy(host, device, bytes);
}

}  // namespace sievegrad::detail
