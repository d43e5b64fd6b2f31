#pragma once

#include <sievegrad/core/detail/plan_cache.h>
#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/device.h>
#include <sievegrad/core/scalar.h>
#include <sievegrad/kernels/detail/op_codes.h>
#include <sievegrad/kernels/detail/patches.h>
#include <sievegrad/kernels/detail/tunable.h>
#include <sievegrad/kernels/detail/two_of_four.h>

namespace sievegrad::detail {

/// A Structure as kernels see it. A backend keeps whatever it derives from it in `plans`.
struct CompressedRows {
  Int rows = 0;
  Int columns = 0;
  Int stored = 0;
  DType index_dtype = int32;  ///< Of both arrays: int32 or int64.
  const void* offsets = nullptr;
  const void* indices = nullptr;
  const PlanCache* plans = nullptr;
};

/// The matrix A that holds the contiguous `values` on `pattern`, or its transpose.
struct SparseMatrix {
  CompressedRows pattern;
  const void* values = nullptr;
  bool transposed = false;
};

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

/// Which numbers to draw. Element i depends on (seed, stream, i) alone.
struct RandomKey {
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;
};

struct SgdStep {
  double lr = 0;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool first = false;  ///< The velocity holds nothing yet, and starts as the gradient.
};

struct AdamStep {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  bool decoupled = false;  ///< AdamW: decay shrinks the value and stays out of the moments.
  Int step = 1;            ///< Counts from 1.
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

  virtual void* allocate(Int bytes) = 0;
  virtual void release(void* data, Int bytes) noexcept = 0;
  /// Both return once the host's memory may be used again.
  virtual void upload(const void* host, void* device, Int bytes) = 0;
  virtual void download(const void* device, void* host, Int bytes) = 0;

  // Elementwise: equal shapes, any strides. Formulas are in scalar_math.h.
  /// Converts between any two dtypes.
  virtual void copy(const View& in, const View& out) = 0;
  virtual void fill(Scalar value, const View& out) = 0;
  virtual void unary(UnaryOp op, const View& in, const View& out) = 0;
  virtual void binary(BinaryOp op, const View& a, const View& b, const View& out) = 0;
  /// `out` is bool.
  virtual void compare(CompareOp op, const View& a, const View& b, const View& out) = 0;
  virtual void where(const View& condition, const View& a, const View& b, const View& out) = 0;

  /// [outer, n, inner] to [outer, inner], in one dtype. Sum and Prod take floating dtypes and
  /// int64, and n may be 0. Long sums go through a fixed tree. Max and Min propagate NaN.
  virtual void reduce(ReduceOp op, const View& in, const View& out) = 0;
  /// As `reduce` with Max or Min, giving the first such position as int64. NaN wins.
  virtual void arg_reduce(ReduceOp op, const View& in, const View& out) = 0;
  /// Softmax, or its logarithm, of each row of a floating [rows, n].
  virtual void softmax(bool log, const View& in, const View& out) = 0;

  /// [batch, m, k] x [batch, k, n] to [batch, m, n]. `a` and `b` have any strides; k may be 0.
  virtual void gemm(const View& a, const View& b, const View& out) = 0;

  // Sparse products, in floating dtypes. Dense matrices have any strides; dense outputs are row- or
  // column-major. Unstored entries are never multiplied, so they stay zero beside NaN.
  /// y = A x + bias, for x of [columns of A, n]. `bias`, if not null, has one value per row of y.
  virtual void spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) = 0;
  /// out[k] = dot(u[i, :], v[j, :]) for the k-th stored entry (i, j). The width may be 0.
  virtual void sddmm(const CompressedRows& pattern, const View& u, const View& v,
                     const View& out) = 0;
  /// Both gradients of y = A x: dvalues = dy x^T on the pattern, and dx = A^T dy.
  virtual void spmm_backward(const SparseMatrix& a, const View& x, const View& dy,
                             const View& dvalues, const View& dx) = 0;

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

  // Moves along the middle dimension of [outer, n, inner], in any dtype. `index` is an int32 or
  // int64 vector, in which -1 means none.
  /// out[:, i, :] = in[:, index[i], :], or 0.
  virtual void gather(const View& in, const View& index, const View& out) = 0;
  /// out[:, index[i], :] = in[:, i, :] for distinct indices. The rest of `out` is left as it is.
  virtual void scatter(const View& in, const View& index, const View& out) = 0;
  /// out[:, s, :] = the sum of in[:, order[k], :] for k from offsets[s] up to offsets[s + 1].
  /// `offsets` and `order` are int64. Long segments go through a fixed tree.
  virtual void segment_sum(const View& in, const View& offsets, const View& order,
                           const View& out) = 0;
  /// The same with Max or Min, in floating dtypes and int64. NaN wins, and an empty segment gives
  /// `math::weakest`.
  virtual void segment_extreme(ReduceOp op, const View& in, const View& offsets, const View& order,
                               const View& out) = 0;

  // Index work, on vectors that are int64 unless stated.
  /// out[i] = i.
  virtual void iota(const View& out) = 0;
  /// Stable and ascending: sorted[i] = keys[order[i]].
  virtual void sort(const View& keys, const View& sorted, const View& order) = 0;
  /// out[i] = in[0] + ... + in[i].
  virtual void cumsum(const View& in, const View& out) = 0;
  /// out[i] = the count of elements of `sorted` below needles[i].
  virtual void lower_bound(const View& sorted, const View& needles, const View& out) = 0;
  /// The ascending positions of the true elements of a bool `mask`; `out` has just that many.
  virtual void nonzero(const View& mask, const View& out) = 0;
  /// The ascending positions of the `out.numel()` largest float32, float64 or int64 `scores`.
  /// NaN is the largest, the two zeros are equal, and ties go to the earlier position.
  virtual void top_k(const View& scores, const View& out) = 0;

  /// Formulas are in random_math.h.
  virtual void random(Distribution distribution, RandomKey key, const View& out) = 0;

  // Optimizer steps, in place on floating vectors; formulas are in optimizer_math.h. State is
  // float64 for float64 values, else float32.
  /// `velocity` is null without momentum.
  virtual void sgd_step(const SgdStep& step, const View& values, const void* grad,
                        void* velocity) = 0;
  /// `born`, if not null, holds for each value the count of steps taken before it was grown.
  virtual void adam_step(const AdamStep& step, const View& values, const void* grad, void* mean,
                         void* square, const std::int32_t* born) = 0;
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
