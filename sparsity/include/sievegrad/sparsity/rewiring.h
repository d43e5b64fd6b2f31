#pragma once

// The parts from which rules that change a sparse weight's pattern are written. Stored entries are
// named by their position in `values()`, and unstored ones by coordinates: an int64 tensor of
// [dimensions, count]. The weight is sparse, of any rank, without dense dimensions.
//
// In BSR and BSC an entry here is a whole block. Counts are of blocks, coordinates are those of the
// index arrays (block row, block column), and a block's magnitude is the sum of its elements'.

#include <sievegrad/core/tensor.h>

#include <memory>
#include <optional>

namespace sievegrad::detail {
class ProductObserver;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::sparsity {

/// Options of `prune`.
struct PruneOptions {
  /// Unset: CSR for a matrix, else COO.
  std::optional<Layout> layout{};
  /// For BSR and BSC, which keep the blocks with the largest sums of magnitudes.
  std::optional<Shape> blocksize{};
  /// For 2:4, which keeps the two largest of each group and takes a sparsity of 0.5: keep instead
  /// the largest sum in each 4 x 4 tile that is 2:4 along its columns too.
  bool transposable = false;
};

/// The round((1 - sparsity) x numel) entries of largest magnitude, or all that a sparse
/// `x` stores if that is fewer. Ties go to the earlier entry. Differentiable in the kept values.
Tensor prune(const Tensor& x, double sparsity, const PruneOptions& options = {});

/// The positions of the `count` stored entries of smallest magnitude.
Tensor smallest_entries(const Tensor& weight, std::int64_t count);

/// The coordinates of `count` unstored entries, chosen uniformly.
Tensor random_unstored(const Tensor& weight, std::int64_t count);

/// The coordinates of a random unstored entry for each distinct position in `drop`. In 2:4 each is
/// from the dropped entry's group; in the other layouts this is `random_unstored`.
Tensor random_replacements(const Tensor& weight, const Tensor& drop);

/// Gives a sparse leaf a new pattern, behind every handle to it: without the entries at the
/// positions `drop`, and with new ones at the coordinates `grow`. Either may be undefined. New
/// entries are zero, or `grown_values`, which for blocks is [count, height, width]. The gradient is
/// cleared, and optimizers carry their state over. 2:4 must be left with two entries in each group.
void rewire(const Tensor& weight, const Tensor& drop, const Tensor& grow,
            const Tensor& grown_values = {});

/// Options of `top_unstored_gradients` and `top_replacements`.
struct TopGradientOptions {
  /// If set, score only this many unstored entries, chosen uniformly, in time that follows their
  /// count. Otherwise every position is scored, a tile at a time.
  std::optional<std::int64_t> candidates{};
};

/// Options of `GradientRecorder`.
struct RecorderOptions {
  /// Refuse a `grad` that still holds passes from before the recorder was made. Otherwise the
  /// record is of the later passes.
  bool whole_gradient = false;
};

/// While it lives, keeps what a sparse leaf's `grad` stands for at unstored positions: the inputs
/// and output gradients of each `matmul`, `linear` and convolution that has added to it, also after
/// the weight was transposed, split, normalised, or scaled by rows or columns. A convolution's
/// weight may be scaled by output channels. After any other use, such as `to_dense()`, or if a part
/// of `grad` was zeroed, asking for the largest gradients throws. To freeze some rows, multiply by
/// a detached slice of the weight.
///
/// Clearing `grad` forgets and frees them. Only what the optimizer has already stepped by is kept
/// until the next backward pass, so that rewiring may come before or after `zero_grad`.
class GradientRecorder {
 public:
  /// Make it before backward. The weight must be a sparse leaf that requires grad.
  explicit GradientRecorder(const Tensor& weight, const RecorderOptions& options = {});

  /// Whether the gradient is known to be zero at every unstored position, as when it is cleared.
  bool empty() const;
  /// Throws unless passes on the present pattern are recorded, and account for the whole gradient.
  /// Penalties on the weight's magnitudes or squares add nothing at zero, and so are accounted for.
  void check() const;

 private:
  friend Tensor top_unstored_gradients(const GradientRecorder&, std::int64_t,
                                       const TopGradientOptions&);
  friend Tensor top_replacements(const GradientRecorder&, const Tensor&, const TopGradientOptions&);

  Tensor weight_;
  std::shared_ptr<detail::ProductObserver> observer_;
};

/// The coordinates of the `count` unstored entries whose recorded gradient is largest in magnitude.
/// A matrix's dense gradient is never held.
Tensor top_unstored_gradients(const GradientRecorder& recorder, std::int64_t count,
                              const TopGradientOptions& options = {});

/// As `random_replacements`, but by the recorded gradient. In 2:4 the candidates are the unstored
/// entries of the groups that drop one, and the options must allow two for each dropped entry.
Tensor top_replacements(const GradientRecorder& recorder, const Tensor& drop,
                        const TopGradientOptions& options = {});

}  // namespace sievegrad::sparsity
#pragma GCC visibility pop
