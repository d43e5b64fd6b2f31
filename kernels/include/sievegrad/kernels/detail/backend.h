#pragma once

#include <sievegrad/core/device.h>
#include <sievegrad/core/error.h>
#include <sievegrad/kernels/detail/families/attention.h>
#include <sievegrad/kernels/detail/families/blocks.h>
#include <sievegrad/kernels/detail/families/checks.h>
#include <sievegrad/kernels/detail/families/convolution.h>
#include <sievegrad/kernels/detail/families/cross_entropy.h>
#include <sievegrad/kernels/detail/families/elementwise.h>
#include <sievegrad/kernels/detail/families/extremes.h>
#include <sievegrad/kernels/detail/families/heads.h>
#include <sievegrad/kernels/detail/families/indexing.h>
#include <sievegrad/kernels/detail/families/layer_norm.h>
#include <sievegrad/kernels/detail/families/masked.h>
#include <sievegrad/kernels/detail/families/memory.h>
#include <sievegrad/kernels/detail/families/mending.h>
#include <sievegrad/kernels/detail/families/products.h>
#include <sievegrad/kernels/detail/families/reductions.h>
#include <sievegrad/kernels/detail/families/relu_chain.h>
#include <sievegrad/kernels/detail/families/selection.h>
#include <sievegrad/kernels/detail/families/sorting.h>
#include <sievegrad/kernels/detail/families/sparse_algebra.h>
#include <sievegrad/kernels/detail/families/training.h>
#include <sievegrad/kernels/detail/families/two_of_four.h>

// Each header in families/ declares its kernels once, as a list. Backend expands a list with one of
// the first two macros, and a class that implements the family expands it with the third.
#define SIEVEGRAD_REQUIRED(...) virtual __VA_ARGS__ = 0;
#define SIEVEGRAD_OPTIONAL(...)                                                  \
  virtual __VA_ARGS__ {                                                          \
    throw DeviceError("a kernel was called that this device does not support."); \
  }
#define SIEVEGRAD_OVERRIDE(...) __VA_ARGS__ override;

#define SIEVEGRAD_ALL_REQUIRED_KERNELS(KERNEL) \
  SIEVEGRAD_MEMORY_KERNELS(KERNEL)             \
  SIEVEGRAD_ELEMENTWISE_KERNELS(KERNEL)        \
  SIEVEGRAD_REDUCTION_KERNELS(KERNEL)          \
  SIEVEGRAD_MASKED_KERNELS(KERNEL)             \
  SIEVEGRAD_PRODUCT_KERNELS(KERNEL)            \
  SIEVEGRAD_EXTREME_KERNELS(KERNEL)            \
  SIEVEGRAD_HEAD_KERNELS(KERNEL)               \
  SIEVEGRAD_SPARSE_ALGEBRA_KERNELS(KERNEL)     \
  SIEVEGRAD_ATTENTION_KERNELS(KERNEL)          \
  SIEVEGRAD_LAYER_NORM_KERNELS(KERNEL)         \
  SIEVEGRAD_PATCH_KERNELS(KERNEL)              \
  SIEVEGRAD_INDEXING_KERNELS(KERNEL)           \
  SIEVEGRAD_SORTING_KERNELS(KERNEL)            \
  SIEVEGRAD_SELECTION_KERNELS(KERNEL)          \
  SIEVEGRAD_TRAINING_KERNELS(KERNEL)

#define SIEVEGRAD_ALL_OPTIONAL_KERNELS(KERNEL) \
  SIEVEGRAD_BLOCK_KERNELS(KERNEL)              \
  SIEVEGRAD_TWO_OF_FOUR_KERNELS(KERNEL)        \
  SIEVEGRAD_SPARSE_CONVOLUTION_KERNELS(KERNEL) \
  SIEVEGRAD_RELU_CHAIN_KERNELS(KERNEL)         \
  SIEVEGRAD_RUNNING_SUM_KERNELS(KERNEL)        \
  SIEVEGRAD_PRODUCT_SELECTION_KERNELS(KERNEL)  \
  SIEVEGRAD_EXPANDING_KERNELS(KERNEL)          \
  SIEVEGRAD_TILED_ATTENTION_KERNELS(KERNEL)    \
  SIEVEGRAD_CROSS_ENTROPY_KERNELS(KERNEL)      \
  SIEVEGRAD_DROPOUT_KERNELS(KERNEL)            \
  SIEVEGRAD_MANY_STEPS_KERNELS(KERNEL)         \
  SIEVEGRAD_CHECK_KERNELS(KERNEL)              \
  SIEVEGRAD_MENDING_KERNELS(KERNEL)

namespace sievegrad::detail {

/// What callers may know of a device. They choose by these, and never by the device's type.
struct DeviceProperties {
  /// Whether the host can read and write the device's memory through its pointers.
  bool has_host_memory = false;
  /// An array of this many elements repays a call of a kernel to itself.
  Int elements_worth_a_call = 1;
  /// A scratch array of this many elements stays in a CPU's last cache, or keeps a GPU busy.
  Int panel_elements = 1;
  /// The most entries that `spgemm_pattern` can give, memory aside.
  Int most_spgemm_entries = INT64_MAX;
  /// Whether kernels are queued, so that the host stalls the device when it reads a value.
  bool is_asynchronous = false;
  /// Whether a sparse product may be expanded into a dense one, as its parameter "expand" says.
  bool has_routes = false;
};

/// One device's memory and kernels. `compute::` is the only caller of the kernels: it has checked
/// the operands and allocated the results. A kernel allocates only plans and scratch space.
///
/// - Views are contiguous unless a kernel says "any strides". Outputs are uninitialised, are
///   written whole, and are never empty; inputs may be.
/// - An elementwise output may be the very same view as an input; nothing else overlaps.
/// - float16 and bfloat16 are computed and accumulated in float32.
/// - The bits of a result never depend on the thread count, on timing or on cached plans.
/// - Any thread may call any kernel at any time.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual DeviceProperties properties() const = 0;
  /// Returns once all the kernels that were called have finished.
  virtual void synchronize() {}

  SIEVEGRAD_ALL_REQUIRED_KERNELS(SIEVEGRAD_REQUIRED)

  // An optional family is called only for problems that the backend supports. The answer must not
  // depend on the thread count or on cached plans, since the fallback may round differently.
  //
  //   Family                                 Without it
  //   Cross-entropy, dropout (GPU)           The operation composes them.
  //   Attention on tiles                     The mask's entries are listed, for the row kernels.
  //   Many optimizer steps at once (GPU)     Each parameter takes a kernel.
  //   The largest entries of a product (CPU) `compute::` multiplies a tile of rows, and selects.
  //   Running sums (CPU)                     `compute::` composes them of simpler kernels.
  //   Sparse convolution (CPU)               `compute::` multiplies panels of patches.
  //   Sparse layers with ReLU between (CPU)  `Sequential` calls its modules one by one.
  //   2:4 and block products                 The CSR kernels take the scalars.
  virtual bool supports(const BlockFormat& /*problem*/) { return false; }
  virtual bool supports(const TwoOfFourProblem& /*problem*/) { return false; }
  virtual bool supports(const SparseConvolution& /*problem*/) { return false; }
  virtual bool supports(const ChainedLayer& /*problem*/) { return false; }
  virtual bool supports(const AttentionFormat& /*problem*/) { return false; }
  virtual bool supports(const CrossEntropyRule& /*problem*/) { return false; }
  virtual bool supports(const Dropout& /*problem*/) { return false; }
  virtual bool supports(const ManySteps& /*problem*/) { return false; }
  virtual bool supports(const RunningSums& /*problem*/) { return false; }
  virtual bool supports(const ProductTopK& /*problem*/) { return false; }
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
  SIEVEGRAD_ALL_OPTIONAL_KERNELS(SIEVEGRAD_OPTIONAL)
#pragma GCC diagnostic pop

  /// The width of the panels between chained layers, unless the batch is narrower.
  virtual Int panel_width(DType /*dtype*/) { return 0; }
  /// What the tuner may change in a sparse product, in the order in which `Tuning` gives it.
  virtual std::vector<KernelParameter> parameters(const BlockProblem& /*problem*/) { return {}; }
  /// Names the hardware in the tuning table. Devices that share a name share their entries.
  virtual std::string hardware() { return {}; }
};

/// Serial loops that can be checked by eye: what every other backend is tested against.
Backend& reference_backend();
Backend& cpu_backend();
/// Loads the CUDA module on first use; a DeviceError says what is missing. The meta device has no
/// backend, and is refused for having no values.
Backend& gpu_backend(Device device);

inline Backend& backend(Device device) {
  return device.is_cpu() ? cpu_backend() : gpu_backend(device);
}

namespace compute {

inline DeviceProperties properties(Device device) {
  return device.is_meta() ? DeviceProperties() : backend(device).properties();
}

/// Throws a DeviceError now if the device is missing.
inline void require_device(Device device) {
  if (!device.is_meta()) backend(device);
}

template <class Problem>
bool supports(Device device, const Problem& problem) {
  return !device.is_meta() && backend(device).supports(problem);
}

}  // namespace compute
}  // namespace sievegrad::detail
