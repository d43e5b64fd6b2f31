#pragma once

#include <sievegrad/core/device.h>
#include <sievegrad/kernels/detail/families/elementwise.h>
#include <sievegrad/kernels/detail/families/indexing.h>
#include <sievegrad/kernels/detail/families/memory.h>
#include <sievegrad/kernels/detail/families/products.h>
#include <sievegrad/kernels/detail/families/reductions.h>
#include <sievegrad/kernels/detail/families/sorting.h>
#include <sievegrad/kernels/detail/families/training.h>
#include <sievegrad/kernels/detail/patches.h>
#include <sievegrad/kernels/detail/tunable.h>
#include <sievegrad/kernels/detail/two_of_four.h>

// Each header in families/ declares its kernels once, as a list. Backend expands the list with the
// first of these macros, and a class that implements the family expands it with the second.
#define SIEVEGRAD_REQUIRED(...) virtual __VA_ARGS__ = 0;
#define SIEVEGRAD_OVERRIDE(...) __VA_ARGS__ override;

namespace sievegrad::detail {

/// The matrix A that holds dense blocks on `pattern`, or on its transpose. `pattern` counts blocks.
struct BlockMatrix {
  CompressedRows pattern;
  /// [stored, height, width], as they lie in A. They follow one another without gaps, and are all
  /// row-major or all column-major.
  View blocks;
  bool transposed = false;

  Int block_rows() const { return transposed ? pattern.columns : pattern.rows; }
  Int block_columns() const { return transposed ? pattern.rows : pattern.columns; }
  Int height() const { return blocks.shape[1]; }
  Int width() const { return blocks.shape[2]; }
};

/// Turns a product into alpha x product + beta x addend, before it is rounded to its dtype.
struct Epilogue {
  double alpha = 1;
  double beta = 1;
  /// The result's shape and dtype, with any strides: a bias repeats along each row. Null for none.
  View addend{};
};

/// One device's memory and kernels. `compute.h` is the only caller, and has checked everything.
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

  SIEVEGRAD_MEMORY_KERNELS(SIEVEGRAD_REQUIRED)
  SIEVEGRAD_ELEMENTWISE_KERNELS(SIEVEGRAD_REQUIRED)
  SIEVEGRAD_REDUCTION_KERNELS(SIEVEGRAD_REQUIRED)
  SIEVEGRAD_PRODUCT_KERNELS(SIEVEGRAD_REQUIRED)
  SIEVEGRAD_INDEXING_KERNELS(SIEVEGRAD_REQUIRED)
  SIEVEGRAD_SORTING_KERNELS(SIEVEGRAD_REQUIRED)
  SIEVEGRAD_TRAINING_KERNELS(SIEVEGRAD_REQUIRED)

  // Products with a 2:4 pattern, under the same rules. A backend may decline any call by returning
  // false with nothing written, and gets it back as one of those above. Its choice must not depend
  // on the thread count or on cached plans.
  virtual bool two_of_four_mm(const TwoOfFourProduct& /*product*/) { return false; }
  /// As `sddmm`, for a width above 0.
  virtual bool two_of_four_sddmm(const TwoOfFour& /*pattern*/, const View& /*u*/, const View& /*v*/,
                                 const View& /*out*/) {
    return false;
  }

  // Block products, in floating dtypes. Dense matrices have any strides, outputs included.
  // Unstored blocks are never multiplied. A backend without these kernels keeps the defaults, and
  // its blocks are expanded for `spmm`, `sddmm` and `spmm_backward`.
  /// Whether the next two take blocks of this size, and are faster on them than those three.
  virtual bool prefers_blocks(Int /*height*/, Int /*width*/, DType /*dtype*/) { return false; }
  /// y = the epilogue of A x.
  virtual void block_spmm(const BlockMatrix& /*a*/, const View& /*x*/, const Epilogue& /*epilogue*/,
                          const View& /*y*/, Tuning /*tuning*/) {}
  /// Writes the blocks of u v^T into `out`, whose blocks are row-major. The width may be 0.
  virtual void block_sddmm(const View& /*u*/, const View& /*v*/, const BlockMatrix& /*out*/,
                           Tuning /*tuning*/) {}
  /// What the tuner may change in a block product, in the order in which `Tuning` gives it.
  virtual std::vector<KernelParameter> parameters(const BlockProblem& /*problem*/) { return {}; }
  /// Names the hardware in the tuning table. Devices that share a name share their entries.
  virtual std::string hardware() { return {}; }

  // A panel holds the columns of the patches from `first` on, in float32 or float64.
  virtual void unfold(const Patches& patches, const View& images, Int first, const View& panel) = 0;
  /// Adds each element of the panel to the pixel that `unfold` would take it from.
  virtual void fold(const Patches& patches, const View& panel, Int first, const View& images) = 0;
};

/// Serial loops that can be checked by eye: what every other backend is tested against.
Backend& reference_backend();
Backend& cpu_backend();
/// Loads the CUDA module on first use; a DeviceError says what is missing.
Backend& cuda_backend(int index);
/// Hands out addresses without memory, and its kernels do nothing.
Backend& meta_backend();

inline Backend& backend(Device device) {
  if (device.is_cpu()) return cpu_backend();
  return device.is_meta() ? meta_backend() : cuda_backend(device.index());
}

}  // namespace sievegrad::detail
