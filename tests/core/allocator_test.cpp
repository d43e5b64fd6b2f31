#include <random>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

TEST(Allocator, ReusesAFreedBufferForACloseSize) {
  const void* first = empty(1'000'000).data_ptr();
  EXPECT_EQ(empty(1'000'100).data_ptr(), first);
  EXPECT_GT(memory_stats().cached, 0);
  empty_cache();
  EXPECT_EQ(memory_stats().cached, 0);
}

TEST(Allocator, CacheStaysBoundedWhileSizesKeepChanging) {
  constexpr std::int64_t largest = 16 << 20;
  empty_cache();
  std::mt19937 random(0);
  for (int step = 0; step < 500; ++step) {
    const Tensor buffer = empty(static_cast<std::int64_t>(random() % largest), {.dtype = uint8});
    ASSERT_LT(memory_stats().cached, largest * 3 / 2 + (32 << 20));
  }
}

TEST(Allocator, CountsBytesAndAlignsThem) {
  const std::int64_t before = memory_stats().allocated;
  reset_peak_memory_stats();
  for (const std::int64_t size : {1, 100, 100'000}) {
    const Tensor buffer = empty(size);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data_ptr()) % 64, 0);
    EXPECT_EQ(memory_stats().allocated, before + 4 * size);
  }
  EXPECT_EQ(memory_stats().peak, before + 400'000);
}

}  // namespace
}  // namespace sievegrad::test
