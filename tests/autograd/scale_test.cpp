#include <pthread.h>

#include <thread>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

/// On a stack that a recursion as deep as the graph would overrun at once.
void on_small_stack(void (*body)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  const auto start = [](void* function) -> void* {
    (*static_cast<void (**)()>(function))();
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, start, static_cast<void*>(&body)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(DeepGraph, AMillionOperationsRunBackwardAndAreFreed) {
  const std::int64_t before = memory_stats().allocated;
  on_small_stack([] {
    const Tensor x = tensor(1.0, {.requires_grad = true});
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + x;
    y.backward();
    EXPECT_EQ(x.grad().item(), 1'000'001);
  });
  EXPECT_EQ(memory_stats().allocated, before);
}

TEST(DeepGraph, ViewsAndCapturedTensorsAreFreedWithoutRecursion) {
  const std::int64_t before = memory_stats().allocated;
  on_small_stack([] {
    Tensor y = ones({1, 1}, {.requires_grad = true});
    for (int i = 0; i < 30'000; ++i) {
      const Tensor next = y.t();
      next.register_hook([y](const Tensor&) { return y; });
      y = next;
    }
  });
  EXPECT_EQ(memory_stats().allocated, before);
}

TEST(Threads, GraphsThatShareALeafAddUp) {
  constexpr int threads = 4;
  constexpr int passes = 50;
  const Tensor weight = sparse::random({60, 50}, 0.2, {.dtype = float64, .requires_grad = true});
  const Tensor shared = weight * 2;
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.emplace_back([&] {
      for (int pass = 0; pass < passes; ++pass) {
        const Tensor x = ones({8, 50}, {.dtype = float64, .requires_grad = true});
        sum(linear(x, weight) + linear(x, shared)).backward({}, {.retain_graph = true});
      }
    });
  }
  workers.clear();
  EXPECT_TRUE(is_close(weight.grad(), full_like(weight, threads * passes * 8 * 3), 0));
}

TEST(Threads, GradModeBelongsToItsThread) {
  const NoGradGuard no_grad;
  std::jthread([] { EXPECT_TRUE(is_grad_enabled()); }).join();
}

}  // namespace
}  // namespace sievegrad::test
