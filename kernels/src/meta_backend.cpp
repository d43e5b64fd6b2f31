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

  void copy(const View&, const View&) override {}
  void fill(Scalar, const View&) override {}
  void unary(UnaryOp, const View&, const View&) override {}
  void binary(BinaryOp, const View&, const View&, const View&) override {}
  void compare(CompareOp, const View&, const View&, const View&) override {}
  void where(const View&, const View&, const View&, const View&) override {}
  void reduce(ReduceOp, const View&, const View&) override {}
  void arg_reduce(ReduceOp, const View&, const View&) override {}
  void softmax(bool, const View&, const View&) override {}
  void gemm(const View&, const View&, const View&) override {}
  void spmm(const SparseMatrix&, const View&, const void*, const View&) override {}
  void sddmm(const CompressedRows&, const View&, const View&, const View&) override {}
  void spmm_backward(const SparseMatrix&, const View&, const View&, const View&,
                     const View&) override {}
  void unfold(const Patches&, const View&, Int, const View&) override {}
  void fold(const Patches&, const View&, Int, const View&) override {}
  void gather(const View&, const View&, const View&) override {}
  void scatter(const View&, const View&, const View&) override {}
  void segment_sum(const View&, const View&, const View&, const View&) override {}
  void segment_extreme(ReduceOp, const View&, const View&, const View&, const View&) override {}
  void iota(const View&) override {}
  void sort(const View&, const View&, const View&) override {}
  void cumsum(const View&, const View&) override {}
  void lower_bound(const View&, const View&, const View&) override {}
  void nonzero(const View&, const View&) override {}
  void top_k(const View&, const View&) override {}
  void random(Distribution, RandomKey, const View&) override {}
  void sgd_step(const SgdStep&, const View&, const void*, void*) override {}
  void adam_step(const AdamStep&, const View&, const void*, void*, void*,
                 const std::int32_t*) override {}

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
