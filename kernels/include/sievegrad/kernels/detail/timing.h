#pragma once

// What a program that times its work needs to know of any device.

#include <sievegrad/core/device.h>

#pragma GCC visibility push(default)
namespace sievegrad::detail {

/// Returns once the device has finished the work that it was given.
void wait_for(Device device);

/// Says where work runs, as in "4 threads with avx2" or "cuda:0".
std::string describe_device(Device device);

}  // namespace sievegrad::detail
#pragma GCC visibility pop
