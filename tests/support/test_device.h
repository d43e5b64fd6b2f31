#pragma once

#include <sievegrad/core/device.h>

#include <cstdlib>

namespace sievegrad::test {

/// The device under test: SIEVEGRAD_TEST_DEVICE, or the CPU.
inline Device test_device() {
  const char* name = std::getenv("SIEVEGRAD_TEST_DEVICE");
  return name == nullptr ? cpu : Device(name);
}

}  // namespace sievegrad::test
