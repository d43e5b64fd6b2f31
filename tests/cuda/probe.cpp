// Prints the count of GPUs, and what using the first one leads to.

#include <sievegrad/core/error.h>
#include <sievegrad/kernels/cuda.h>

#include <cstdio>

int main() {
  std::printf("%d GPUs: ", sievegrad::cuda::device_count());
  try {
    sievegrad::cuda::synchronize();
    std::puts("ready");
  } catch (const sievegrad::DeviceError& error) {
    std::puts(error.what());
  }
}
