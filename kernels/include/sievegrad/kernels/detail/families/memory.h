#pragma once

#include <sievegrad/core/detail/view.h>

// A device's memory. `bytes` is never 0.
#define SIEVEGRAD_MEMORY_KERNELS(KERNEL)                             \
  KERNEL(void* allocate(Int bytes))                                  \
  KERNEL(void release(void* data, Int bytes) noexcept)               \
  /* Both copies return once the host's memory may be used again. */ \
  KERNEL(void upload(const void* host, void* device, Int bytes))     \
  KERNEL(void download(const void* device, void* host, Int bytes))
