#pragma once

// Constructors of sparse tensors, and operations on their stored entries.
// In every constructor, indices are int32 or int64, and are checked and copied. Entries are sorted
// and duplicates summed, differentiably; values already in that order are shared. With
// `requires_grad` the result is a new leaf, unless `values` requires grad. Trailing dimensions of
// `values` become dense ones.

#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/reduction.h>

namespace sievegrad::detail {
struct Placement;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad {

/// Entry k has the coordinates `indices[:, k]` and the value `values[k]`.
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

/// Row i has the entries from `crow_indices[i]` up to `crow_indices[i + 1]` of `col_indices` and
/// `values`. For a batch, all three start with its dimensions. If its items store different counts,
/// only `crow_indices` does, and the other two hold one item after another.
Tensor sparse_csr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

/// As `sparse_csr_tensor`, column by column.
Tensor sparse_csc_tensor(const Tensor& ccol_indices, const Tensor& row_indices,
                         const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

/// As `sparse_csr_tensor`, where indices count blocks, and each value is a [height, width] block.
Tensor sparse_bsr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

/// As `sparse_bsr_tensor`, column by column.
Tensor sparse_bsc_tensor(const Tensor& ccol_indices, const Tensor& row_indices,
                         const Tensor& values, const Shape& size,
                         const TensorOptions& options = {});

/// One of the four above, as `layout` says.
Tensor sparse_compressed_tensor(const Tensor& compressed_indices, const Tensor& plain_indices,
                                const Tensor& values, const Shape& size, Layout layout,
                                const TensorOptions& options = {});

namespace sparse {

/// Whether the constructors check their indices, as they do at the start. Without the checks, a
/// wrong index is undefined behaviour. The setting is shared by all threads. Entries are sorted and
/// summed either way.
bool invariant_checks_enabled();
void set_invariant_checks(bool enabled);

/// Turns those checks on or off for this thread, while it lives.
class check_sparse_tensor_invariants {
 public:
  explicit check_sparse_tensor_invariants(bool enable = true);
  check_sparse_tensor_invariants(const check_sparse_tensor_invariants&) = delete;
  check_sparse_tensor_invariants& operator=(const check_sparse_tensor_invariants&) = delete;
  ~check_sparse_tensor_invariants();

 private:
  std::optional<bool> outer_;
};

/// The layout of an Assembler's results, and for BSR and BSC their blocks.
struct AssemblerOptions {
  Layout layout = sparse_csr;
  std::optional<Shape> blocksize{};
};

/// Sorts and checks [dimensions, count] coordinates once, and then makes tensors on that one
/// pattern from values in the caller's own order, summing duplicates.
class Assembler {
 public:
  /// `indices` is [dimensions, count], and `size` is the shape of the results.
  Assembler(const Tensor& indices, const Shape& size, const AssemblerOptions& options = {});
  /// Differentiable. `values` is [count], followed by the dimensions that the indices leave out.
  Tensor operator()(const Tensor& values) const;

 private:
  std::shared_ptr<const detail::Placement> placement_;
  Shape values_shape_;
};

/// The options of `random`.
struct RandomOptions {
  Layout layout = sparse_csr;
  DType dtype = get_default_dtype();
  Device device{};
  bool requires_grad = false;
  std::optional<Shape> blocksize{};
};

/// Standard normal values at round(density x positions) uniformly random positions, or blocks, in
/// time and memory that follow that count. For 2:4, the density must be 0.5.
Tensor random(const Shape& size, double density, const RandomOptions& options = {});

/// The options of `empty`.
struct EmptyOptions {
  Layout layout = sparse_csr;
  DType dtype = get_default_dtype();
  Device device{};
  bool requires_grad = false;
  std::optional<Shape> blocksize{};
  /// Of the dimensions before these, a compressed layout's last two are sparse and the rest a
  /// batch.
  std::int64_t dense_dim = 0;
  DType index_dtype = int64;
  /// The count of stored scalars on the meta device, where unset means unknown.
  std::optional<std::int64_t> nnz{};
  /// Whether it has a mask, with every entry absent.
  bool masked = false;
};

/// A tensor of any type, with uninitialised values. Off the meta device, it stores as few entries
/// as its layout allows.
Tensor empty(const Shape& size, const EmptyOptions& options = {});

/// How `mm` combines the terms a[i, k] b[k, j] over the stored k of a row. An empty row gives 0.
enum class Reduce : std::uint8_t { Sum, Mean, Amax, Amin };

/// `matmul` of two matrices. Any `reduce` but Sum takes a sparse `a` and a strided `b`.
Tensor mm(const Tensor& a, const Tensor& b, Reduce reduce = Reduce::Sum);

/// The factors of `sampled_addmm`.
struct SampledOptions {
  double beta = 1;
  double alpha = 1;
};

/// beta x input + alpha x (mat1 mat2) at the entries that the sparse `input` stores, on its
/// pattern. Batches broadcast. The whole product is never formed. With beta 0, `input`'s values are
/// not read.
Tensor sampled_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                     const SampledOptions& options = {});

/// exp(x) / sum(exp(x)) over the stored entries along `dim`, on the same pattern.
Tensor softmax(const Tensor& input, std::int64_t dim);
/// Its logarithm, at the stored entries.
Tensor log_softmax(const Tensor& input, std::int64_t dim);

/// The `k` largest elements of each row, along the last dimension, as CSR, or as COO for a vector.
/// Ties go to the earlier position, and NaN is the largest. A sparse input offers its stored
/// entries alone, and keeps them all in a row that has fewer.
Tensor topk(const Tensor& input, std::int64_t k);

/// `topk(linear(input, weight, bias), k)` for strided operands. The whole product is never held,
/// and backward costs the kept entries. `bias` may be undefined.
Tensor linear_topk(const Tensor& input, const Tensor& weight, const Tensor& bias, std::int64_t k);

/// PyTorch has these two both here and at its top level.
using sievegrad::addmm;
using sievegrad::sum;

}  // namespace sparse

/// PyTorch has it at its top level too.
using sparse::mm;

}  // namespace sievegrad
#pragma GCC visibility pop
