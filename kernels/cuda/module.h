#pragma once

// All that the library knows of the CUDA module. The module uses no symbol of the library.

#include <sievegrad/core/memory.h>
#include <sievegrad/kernels/detail/backend.h>

#include <atomic>
#include <functional>

namespace sievegrad::detail {

struct SoftmaxRows {
  bool log = false;
  Int rows = 0;
  View offsets{};  ///< Without data, the rows are equally long.
  View in{};
  const bool* mask = nullptr;
  const void* dy = nullptr;  ///< If set, `in` is the result and `out` gets the gradient.
  View out{};
};

struct AttentionRows {
  CompressedRows pattern;
  View q, k, v;
  const void* bias = nullptr;
  double scale = 1;
  const bool* kept = nullptr;
  double kept_scale = 1;
  View statistics;
};

/// One card's kernels, and what `sievegrad::cuda` offers besides.
class CudaCard : public Backend {
 public:
  virtual void synchronize() = 0;
  virtual MemoryStats memory_stats() = 0;
  virtual void reset_peak() = 0;
  virtual void empty_cache() = 0;
  virtual void* stream() = 0;
  virtual void set_stream(void* stream) = 0;
  /// Everything copied to the host so far.
  virtual Int downloaded_bytes() = 0;

  // For fused.h, which says what they compute. Arrays are contiguous.
  virtual void softmax_rows(const SoftmaxRows& job) = 0;
  /// `reduce`, with `neutral` where `mask`, unless it is null, is false. Bools may sum to int64.
  virtual void masked_reduce(ReduceOp op, const View& in, const bool* mask, Scalar neutral,
                             const View& out) = 0;
  virtual void attention(const AttentionRows& job, const View& y) = 0;
  /// `dbias` is [items, entries], or null.
  virtual void attention_backward(const AttentionRows& job, const View& dy, const View& dq,
                                  const View& dk, const View& dv, void* dbias) = 0;
  /// The rows of a b, all in int32. Neither is empty. `make_indices` gets the count of entries.
  virtual void product_rows(const CompressedRows& a, const CompressedRows& b, const View& offsets,
                            const std::function<void*(Int)>& make_indices) = 0;
  /// `sddmm` for sparse operands.
  virtual void sparse_dots(const CompressedRows& pattern, const SparseMatrix& u,
                           const SparseMatrix& v, const View& out) = 0;
  /// In float64. Each row of `x` solves for that row of `b`.
  virtual void solve_triangular(const SparseMatrix& a, bool upper, const View& b,
                                const View& x) = 0;
};

class CudaModule {
 public:
  virtual ~CudaModule() = default;
  virtual int card_count() const = 0;
  /// Starts the card on first use.
  virtual CudaCard& card(int index) = 0;
};

/// In the library: loads the module on first use. A DeviceError says what is missing.
CudaCard& cuda_card(Device device);

/// The module's only export, called once. Throws a DeviceError without a driver or a card.
/// `allow_tf32` is the library's switch, which the cards read at each product.
extern "C" [[gnu::visibility("default")]] CudaModule* sievegrad_cuda_module(
    const std::atomic<bool>& allow_tf32);

}  // namespace sievegrad::detail
