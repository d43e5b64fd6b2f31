#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/sampling.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/product_observer.h>
#include <sievegrad/sparsity/rewiring.h>

#include "groups.h"
#include "unstored.h"

namespace sievegrad::sparsity {
namespace {

using namespace detail;
using namespace detail::compute;
using Factors = GradientRecord::Term;

/// Positions scored at once.
constexpr Int tile_size = Int{1} << 18;

/// Turns this rank's share of some gradients into the whole batch's. In one process they are that.
class RankSum {
 public:
  /// `search` describes the sums to come.
  RankSum(const GradientRecord& record, const Tensor& weight, const std::string& search) {
    if (!record.is_shared) return;
    replicas_ = Replicas::of(weight);
    if (!replicas_) fail<ValueError>("the DataParallel that ran backward is gone. Keep it alive.");
    replicas_->rewiring_link().check_same({{"the search for new entries", search}});
  }

  Array operator()(const Array& own) const {
    return replicas_ ? replicas_->rewiring_link().start_sum(own)() : own;
  }

 private:
  std::shared_ptr<Replicas> replicas_;
};

/// The best scores seen so far, in memory that follows their count. Keys must arrive in order.
class Leaders {
 public:
  Leaders(Int count, DType dtype, Device device)
      : count_(count), bar_(full({}, -1, dtype, device)) {}

  void offer(const Array& scores, Int first_key) {
    const Array better = nonzero(compare(CompareOp::Less, bar_.broadcast(scores.shape()), scores));
    if (better.size(0) == 0) return;
    scores_.push_back(gather(scores, better));
    keys_.push_back(binary(BinaryOp::Add, better, first_key));
    held_ += better.size(0);
    if (held_ >= 2 * count_) keep_best();
  }

  Array best_keys() {
    if (held_ < count_) {
      fail<ValueError>("the gradient is NaN at most unstored entries. Lower the learning rate.");
    }
    keep_best();
    return keys_[0];
  }

 private:
  void keep_best() {
    const Array scores = concat(scores_, 0);
    const Array best = top_k(scores, count_);
    scores_ = {gather(scores, best)};
    keys_ = {gather(concat(keys_, 0), best)};
    bar_ = reshape(reduce(ReduceOp::Min, scores_[0], 0), {});
    held_ = count_;
  }

  Int count_;
  Int held_ = 0;
  Array bar_;  ///< What a score must beat.
  std::vector<Array> scores_;
  std::vector<Array> keys_;
};

/// Finds the best unstored positions in tiles, which are runs of keys that follow each other.
class TileSearch {
 public:
  TileSearch(const Array& stored_keys, Int count, DType dtype)
      : stored_keys_(stored_keys), leaders_(count, dtype, stored_keys.device()) {}

  void offer(const Array& gradients) {
    const Device device = gradients.device();
    const Array scores = unary(UnaryOp::Abs, reshape(gradients, gradients.numel()));
    const Array end_key = full(1, next_key_ + scores.size(0), int64, device);
    const Int stored_after = item(lower_bound(stored_keys_, end_key)).to<Int>();
    const Array stored = stored_keys_.sliced(0, stored_before_, stored_after - stored_before_);
    scatter_into(full(stored.shape(), -1, scores.dtype(), device),
                 binary(BinaryOp::Sub, stored, next_key_), scores);
    leaders_.offer(scores, next_key_);
    stored_before_ = stored_after;
    next_key_ += scores.size(0);
  }

  Array best_keys() { return leaders_.best_keys(); }

 private:
  Array stored_keys_;
  Leaders leaders_;
  Int next_key_ = 0;
  Int stored_before_ = 0;
};

/// The form in which a matrix's factors and keys go by rows.
Form upright_form(const Pattern& pattern) {
  const Form form = pattern.by_column() ? pattern.form().transposed() : pattern.form();
  return {form.has_blocks() ? sparse_bsr : sparse_csr, form.shape, 0, form.blocksize};
}

/// A sum of products is one product of the factors side by side. A rank may have recorded none.
Factors joined(const std::vector<Factors>& terms, const Tensor& weight) {
  const DType dtype = accumulation_dtype(weight.dtype());
  if (terms.empty()) {
    const Shape shape = upright_form(pattern_of(weight)).shape;
    return {zeros({shape[0], 1}, dtype, weight.device()),
            zeros({shape[1], 1}, dtype, weight.device())};
  }
  std::vector<Array> rows;
  std::vector<Array> columns;
  for (const Factors& term : terms) {
    rows.push_back(cast(term.rows, dtype).transposed());
    columns.push_back(cast(term.columns, dtype).transposed());
  }
  return {concat(rows, 0).transposed(), concat(columns, 0).transposed()};
}

/// The sum of each block's magnitudes in a tile of [1, rows, columns]. Scalars stay as they are.
Array pooled(const Array& tile, const Shape& block) {
  if (block == Shape{1, 1}) return tile;
  const Shape split{tile.size(1) / block[0], block[0], tile.size(2) / block[1], block[1]};
  const Array column_sums = reduce(ReduceOp::Sum, reshape(unary(UnaryOp::Abs, tile), split), 1);
  return reduce(ReduceOp::Sum, column_sums, 3);
}

/// Tiles are whole rows of cells, or pieces of one that is very long.
Array best_of_all(const Factors& factors, const RankSum& whole, const Pattern& pattern, Int count) {
  const Form form = upright_form(pattern);
  const Int height = form.grid()[0];
  const Int width = form.grid()[1];
  const Int tile_cells = std::max<Int>(tile_size / form.cell_size(), 1);
  const Int tile_rows = std::max<Int>(tile_cells / width, 1);
  const auto part = [](const Array& factor, Int first, Int cells, Int side) {
    return reshape(factor.sliced(0, first * side, cells * side), {1, cells * side, factor.size(1)});
  };
  TileSearch search(keys(pattern), count, factors.rows.dtype());
  for (Int row = 0; row < height; row += tile_rows) {
    const Array left =
        part(factors.rows, row, std::min(tile_rows, height - row), form.blocksize[0]);
    for (Int column = 0; column < width; column += tile_cells) {
      check_interrupt();
      const Array right =
          part(factors.columns, column, std::min(tile_cells, width - column), form.blocksize[1]);
      search.offer(pooled(whole(gemm(left, right.transposed())), form.blocksize));
    }
  }
  return search.best_keys();
}

Array sampled_keys(const Array& stored_keys, Int positions, Int candidates) {
  return sample_free_keys(stored_keys, positions,
                          std::min(candidates, positions - stored_keys.size(0)));
}

Array best_among(const Array& sample, const Array& gradients, Int count) {
  Leaders leaders(count, gradients.dtype(), gradients.device());
  leaders.offer(unary(UnaryOp::Abs, gradients), 0);
  return gather(sample, leaders.best_keys());
}

/// The `count` rows from `first` on, as a vector, of the gradient that one use gives a
/// convolution's weight. The weight is read as [outputs, all other dimensions], stored and unstored
/// alike.
Array filter_gradient_rows(const Factors& term, Int first, Int count) {
  const auto& [dy, x, convolution] = term;
  const compute::Convolution& job = *convolution;
  const Int per_group = job.outputs / job.groups;
  compute::Convolution part{job.patches};
  const Int channels = part.patches.channels /= job.groups;
  std::vector<Array> parts;
  for (Int row = first; row < first + count; row += part.outputs) {
    const Int group = row / per_group;
    part.outputs = std::min(first + count, (group + 1) * per_group) - row;
    const Array own = convolve_backward(part, {}, x.sliced(0, group * channels, channels),
                                        dy.sliced(0, row, part.outputs))
                          .weight;
    parts.push_back(reshape(own, own.numel()));
  }
  return concat(parts, 0);
}

/// That gradient's elements at these ascending positions.
Array filter_gradient_at(const Factors& term, const Array& positions) {
  const auto& [dy, x, convolution] = term;
  const compute::Convolution& job = *convolution;
  const Int width = job.patches.rows() / job.groups;
  const Array row = binary(BinaryOp::FloorDivide, positions, width);
  const Array group = binary(BinaryOp::FloorDivide, row, job.outputs / job.groups);
  // In the matrix that multiplies the patches, each group has columns of its own.
  const Array keys = positions + (row * (job.groups - 1) + group) * width;
  compute::Convolution sampled = job;
  sampled.matrix = pattern_from_keys(keys, {sparse_csr, {job.outputs, job.patches.rows()}});
  return convolve_backward(sampled, {}, x, dy).weight;
}

/// As row-major positions in the weight.
Array best_of_filters(const std::vector<Factors>& terms, const RankSum& whole, const Tensor& weight,
                      Int count, std::optional<Int> candidates) {
  const Pattern& pattern = pattern_of(weight);
  const Array stored = sort(ravel(coordinates(pattern), pattern.shape())).keys;
  const Int height = pattern.shape()[0];
  const Int width = weight.numel() / height;
  const DType dtype = accumulation_dtype(weight.dtype());
  const auto summed = [&](Int length, const auto& part_of) {
    const Array total = zeros(length, dtype, weight.device());
    for (const Factors& term : terms)
      binary_into(BinaryOp::Add, total, cast(part_of(term), dtype), total);
    return whole(total);
  };
  if (candidates) {
    const Array sample = sampled_keys(stored, height * width, *candidates);
    return best_among(sample,
                      summed(sample.size(0),
                             [&](const Factors& term) { return filter_gradient_at(term, sample); }),
                      count);
  }
  // Each tile unfolds the input again, which this many rows repay.
  const Int tile_rows = std::max<Int>(tile_size / width, 32);
  TileSearch search(stored, count, dtype);
  for (Int row = 0; row < height; row += tile_rows) {
    check_interrupt();
    const Int rows = std::min(tile_rows, height - row);
    search.offer(summed(
        rows * width, [&](const Factors& term) { return filter_gradient_rows(term, row, rows); }));
  }
  return search.best_keys();
}

/// The gradient's magnitude in the cells of `pattern`'s grid that have these ascending keys.
Array scores_at(const Factors& factors, const RankSum& whole, const Pattern& pattern,
                const Array& keys) {
  const Pattern sample = pattern_from_keys(keys, upright_form(pattern));
  return cell_magnitudes(whole(sampled_product(sample, factors.rows, factors.columns)));
}

Array best_of_sample(const Factors& factors, const RankSum& whole, const Pattern& pattern,
                     Int count, Int candidates) {
  const Array sample = sampled_keys(keys(pattern), cell_count(pattern), candidates);
  return best_among(sample, scores_at(factors, whole, pattern, sample), count);
}

}  // namespace

GradientRecorder::GradientRecorder(const Tensor& weight, const RecorderOptions& options)
    : weight_(weight) {
  const ErrorScope scope("GradientRecorder");
  rewirable_pattern(weight);
  observer_ = std::make_shared<ProductObserver>(weight, options.whole_gradient);
  const std::shared_ptr<Leaf>& leaf = values_of(weight).history().leaf;
  if (!leaf) fail<AutogradError>("the weight must be a leaf that requires grad.");
  const std::lock_guard lock(leaf->mutex);
  std::erase_if(leaf->observers, [](const auto& observer) { return observer.expired(); });
  leaf->observers.push_back(observer_);
}

bool GradientRecorder::empty() const {
  const GradientRecord record = observer_->record();
  return record.terms.empty() && !record.is_partial && !record.is_shared;
}

void GradientRecorder::check() const {
  if (pattern_of(weight_) != observer_->pattern()) {
    fail<AutogradError>(
        "the weight was rewired or moved since its gradient was recorded. Run the "
        "forward and backward passes again.");
  }
  if (observer_->record().is_partial) {
    fail<AutogradError>(
        "some of the weight's gradient is unknown at unstored entries. Before matmul, linear or a "
        "convolution with a strided input, a weight may only be transposed, split, or scaled by "
        "rows or columns. It was used otherwise, or grad was assigned or partly zeroed, or it "
        "holds "
        "passes from before the recording. Apply dropout to the product, clip grad in place, "
        "freeze "
        "rows by detaching a slice, and call zero_grad at each step; or use SET.");
  }
  if (empty()) {
    fail<AutogradError>(
        "no backward pass through matmul, linear or a convolution has added to the weight's "
        "gradient since it was cleared. Make the GradientRecorder before calling backward.");
  }
}

Tensor top_unstored_gradients(const GradientRecorder& recorder, std::int64_t count,
                              const TopGradientOptions& options) {
  const Tensor& weight = recorder.weight_;
  return enter("top_unstored_gradients", {weight}, [&] {
    const Pattern& pattern = rewirable_pattern(weight);
    recorder.check();
    check_unstored_count(weight, count);
    if (options.candidates.value_or(count) < count) {
      fail<ValueError>("cannot pick {} of {} candidates.", count, *options.candidates);
    }
    const GradientRecord record = recorder.observer_->record();
    const RankSum whole(
        record, weight,
        fmt::format("for {} among {}", count, options.candidates.value_or(cell_count(pattern))));
    if (count == 0) return coordinate_tensor(empty(0, int64, weight.device()), pattern);
    const CommonDraws common(weight);
    if (weight.dim() > 2) {
      if (pattern.form().has_blocks()) {
        fail<LayoutError>("cannot score the blocks of a convolution's weight. Use sparse_coo.");
      }
      const Array best = best_of_filters(record.terms, whole, weight, count, options.candidates);
      return wrap(stacked(unravel(best, pattern.shape())));
    }
    const Factors factors = joined(record.terms, weight);
    return coordinate_tensor(
        options.candidates ? best_of_sample(factors, whole, pattern, count, *options.candidates)
                           : best_of_all(factors, whole, pattern, count),
        pattern);
  });
}

Tensor top_replacements(const GradientRecorder& recorder, const Tensor& drop,
                        const TopGradientOptions& options) {
  const Tensor& weight = recorder.weight_;
  return enter("top_replacements", {weight, drop}, [&] {
    const Pattern& pattern = rewirable_pattern(weight);
    const Array dropped = dropped_positions(pattern, drop);
    if (!pattern.form().is_semi_structured()) {
      return top_unstored_gradients(recorder, dropped.size(0), options);
    }
    if (const Int needed = 2 * dropped.size(0); options.candidates.value_or(needed) < needed) {
      fail<ValueError>(
          "2:4 scores both unstored entries of a dropped entry's group, so it needs {} candidates, "
          "not {}. Leave candidates out.",
          needed, *options.candidates);
    }
    recorder.check();
    const GradientRecord record = recorder.observer_->record();
    const Factors factors = joined(record.terms, weight);
    const RankSum whole(record, weight, fmt::format("for {}", dropped.size(0)));
    const auto score = [&](const Array& keys) { return scores_at(factors, whole, pattern, keys); };
    return coordinate_tensor(keys_within_groups(pattern, dropped, score), pattern);
  });
}

}  // namespace sievegrad::sparsity
