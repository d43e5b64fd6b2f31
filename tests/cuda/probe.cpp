// Prints the count of cards, and what using the first one leads to.

#include <sievegrad/core/error.h>
#include <sievegrad/kernels/cuda.h>

#include <cstdio>

int main() {
  std::printf("%d cards: ", sievegrad::cuda::device_count());
  try {
    sievegrad::cuda::synchronize();
    std::puts("ready");
  } catch (const sievegrad::DeviceError& error) {
    std::puts(error.what());
  }
}
