#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/backend.h>

namespace sievegrad::detail {
namespace {

// NOLINTBEGIN(readability-named-parameter): no kernel looks at its arguments.
class MetaBackend final : public Backend {
 public:
  /// Views and overlaps are told by address, so each array gets a range of its own.
  void* allocate(Int bytes) override {
    constexpr std::uintptr_t alignment = 64;
    constexpr std::uintptr_t span = std::uintptr_t{1} << 62;
    const std::uintptr_t taken = (bytes / alignment + 1) * alignment;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(alignment + next_.fetch_add(taken) % span);
  }
  void release(void*, Int) noexcept override {}
  void upload(const void*, void*, Int) override {}
  void download(const void*, void*, Int) override { check_has_values(Device(DeviceType::Meta)); }

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define SIEVEGRAD_SKIPPED(...) \
  __VA_ARGS__ override {}
  SIEVEGRAD_ELEMENTWISE_KERNELS(SIEVEGRAD_SKIPPED)
  SIEVEGRAD_REDUCTION_KERNELS(SIEVEGRAD_SKIPPED)
  SIEVEGRAD_PRODUCT_KERNELS(SIEVEGRAD_SKIPPED)
  SIEVEGRAD_INDEXING_KERNELS(SIEVEGRAD_SKIPPED)
  SIEVEGRAD_SORTING_KERNELS(SIEVEGRAD_SKIPPED)
  SIEVEGRAD_TRAINING_KERNELS(SIEVEGRAD_SKIPPED)
  void unfold(const Patches&, const View&, Int, const View&) override {}
  void fold(const Patches&, const View&, Int, const View&) override {}

 private:
  std::atomic<std::uintptr_t> next_{0};
};
// NOLINTEND(readability-named-parameter)

}  // namespace

Backend& meta_backend() {
  static constinit Once<Backend> instance;  // Outlives every tensor.
  return instance.get([] { return new MetaBackend; });
}

}  // namespace sievegrad::detail
