#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/random_math.h>

#include <memory>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Attention with every operand and every weight held as a double.
struct PlainAttention {
  explicit PlainAttention(const AttentionRows& given)
      : job(given),
        q(as_doubles(job.q)),
        k(as_doubles(job.k)),
        v(as_doubles(job.v)),
        weights(job.q.shape[0] * job.pattern.stored),
        statistics(job.statistics.numel()) {
    const std::vector bias = as_doubles(job.bias, job.statistics.dtype, job.pattern.stored);
    for_each_term(job.k, [&](Int e, Int i, Int j) { weights[e] += job.scale * q[i] * k[j]; });
    for_each_row([&](Int row, Int begin, Int end) {
      double top = -HUGE_VAL;
      for (Int e = begin; e < end; ++e) weights[e] += bias[e % job.pattern.stored];
      for (Int e = begin; e < end; ++e) top = math::combine(ReduceOp::Max, top, weights[e]);
      double total = 0;
      for (Int e = begin; e < end; ++e) total += std::exp(weights[e] - top);
      for (Int e = begin; e < end; ++e) weights[e] = std::exp(weights[e] - top) / total;
      statistics[2 * row] = top;
      statistics[2 * row + 1] = 1 / total;
    });
  }

  /// Calls `visit(row, begin, end)`, where rows and entries count through all the items.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    const CompressedRows& pattern = job.pattern;
    for (Int item = 0; item < job.q.shape[0]; ++item) {
      const auto start = [&](Int row) {
        return item * pattern.stored + index_at(pattern.offsets, pattern.index_dtype, row);
      };
      for (Int i = 0; i < pattern.rows; ++i) visit(item * pattern.rows + i, start(i), start(i + 1));
    }
  }

  /// Calls `visit(entry, i, j)` for each pair of elements that an entry multiplies. Element j is
  /// in `keyed`, which is k or v, and element i is in an array as wide that has a row for each
  /// query.
  template <class Visit>
  void for_each_term(const View& keyed, const Visit& visit) const {
    const CompressedRows& pattern = job.pattern;
    const Int width = keyed.shape[2];
    for (Int item = 0; item < keyed.shape[0]; ++item) {
      for_each_entry(pattern, [&](Int e, Int row, Int column) {
        for (Int d = 0; d < width; ++d) {
          visit(item * pattern.stored + e, (item * pattern.rows + row) * width + d,
                (item * pattern.columns + column) * width + d);
        }
      });
    }
  }

  double dropout(Int e) const { return job.kept == nullptr ? 1 : job.kept[e] ? job.kept_scale : 0; }

  const AttentionRows& job;
  std::vector<double> q, k, v, weights, statistics;
};

/// A contiguous copy in float64 of one sequence's heads, each of them `copies` times over.
struct PlainItems {
  PlainItems(const View& array, const PackedSequences& packed, Int sequence, Int copies = 1)
      : original(sequence_in(array, packed, sequence)), numbers(original.numel() * copies) {
    original.shape.insert(1, copies);
    original.strides.insert(1, 0);
  }

  View whole() {
    return {numbers.data(), float64, original.shape, contiguous_strides(original.shape)};
  }
  View items() {
    const Shape& sizes = original.shape;
    const Shape shape{sizes[0] * sizes[1], sizes[2], sizes[3]};
    return {numbers.data(), float64, shape, contiguous_strides(shape)};
  }
  View read() {
    if (!numbers.empty()) reference_backend().copy(original, whole());
    return items();
  }
  void write() {
    if (!numbers.empty()) reference_backend().copy(whole(), original);
  }

  View original;
  std::vector<double> numbers;
};

/// One sequence of attention on tiles, as attention on the entries that its mask allows.
class ListedAttention {
 public:
  ListedAttention(const AttentionTiles& job, Int sequence, RandomKey key)
      : q_(job.q, job.queries, sequence),
        k_(job.k, job.keys, sequence, job.q.shape[1] / job.k.shape[1]),
        v_(job.v, job.keys, sequence, job.q.shape[1] / job.v.shape[1]) {
    const Int items = job.q.shape[1];
    const Int queries = q_.original.shape[2];
    const Int keys = k_.original.shape[2];
    for (Int i = 0; i < queries; ++i, offsets_.push_back(std::ssize(indices_))) {
      for (Int j = 0; j < keys; ++j) {
        const bool is_seen = job.key_flags == nullptr || job.key_flags[sequence * keys + j];
        if (is_seen && allows(job, i, j)) indices_.push_back(j);
      }
    }
    const Int stored = offsets_.back();
    const CompressedRows pattern{queries, keys, stored, int64, offsets_.data(), indices_.data()};
    kept_ = std::make_unique<bool[]>(items * stored);
    for (Int item = 0; item < items; ++item) {
      for_each_entry(pattern, [&](Int e, Int i, Int j) {
        std::array<float, 4> draws{};
        math::random_block(Distribution::Uniform, key,
                           math::attention_draw_block(sequence * items + item, i, j,
                                                      job.most_queries(), job.most_keys()),
                           draws.data());
        kept_[item * stored + e] =
            draws[i / 8 % 2 * 2 + j / 8 % 2] >= static_cast<float>(job.dropout.p);
      });
    }
    statistics_.resize(items * queries * 2);
    rows = {.pattern = pattern,
            .q = q_.read(),
            .k = k_.read(),
            .v = v_.read(),
            .scale = job.scale,
            .kept = kept_.get(),
            .kept_scale = math::kept_scale(job.dropout.p),
            .statistics = {statistics_.data(), float64, {items, queries, 2}, {2 * queries, 2, 1}}};
  }

  AttentionRows rows{};

 private:
  static bool allows(const AttentionTiles& job, Int i, Int j) {
    if (job.blocks.offsets == nullptr) return !job.is_causal || j <= i;
    const Int height = job.flags.shape[1];
    const Int width = job.flags.shape[2];
    bool found = false;
    for_each_in_row(job.blocks, i / height, [&](Int block, Int column) {
      if (column == j / width) found = element<bool>(job.flags, block, i % height, j % width);
    });
    return found;
  }

  PlainItems q_, k_, v_;
  std::vector<Int> offsets_{0}, indices_;
  std::unique_ptr<bool[]> kept_;
  std::vector<double> statistics_;
};

}  // namespace

void ReferenceBackend::tiled_attention(const AttentionTiles& job, const View& y) {
  if (job.dropout.key) *job.drawn_key = *job.dropout.key;
  const RandomKey key = job.dropout.key.value_or(RandomKey());
  for (Int i = 0; i < job.sequences(); ++i) {
    PlainItems result(y, job.queries, i);
    ReferenceBackend::attention(ListedAttention(job, i, key).rows, result.items());
    result.write();
  }
}

void ReferenceBackend::tiled_attention_backward(const AttentionTiles& job, const View& dy,
                                                const View& dq, const View& dk, const View& dv) {
  const RandomKey key = job.dropout.p > 0 ? *job.drawn_key : RandomKey();
  for (Int i = 0; i < job.sequences(); ++i) {
    PlainItems of_q(dq, job.queries, i), of_k(dk, job.keys, i), of_v(dv, job.keys, i);
    ReferenceBackend::attention_backward(ListedAttention(job, i, key).rows,
                                         PlainItems(dy, job.queries, i).read(), of_q.items(),
                                         of_k.items(), of_v.items(), nullptr);
    for (PlainItems* gradient : {&of_q, &of_k, &of_v}) gradient->write();
  }
}

void ReferenceBackend::attention(const AttentionRows& job, const View& y) {
  const PlainAttention plain(job);
  std::vector<double> sums(y.numel());
  plain.for_each_term(job.v, [&](Int e, Int i, Int j) {
    sums[i] += plain.dropout(e) * plain.weights[e] * plain.v[j];
  });
  store_doubles(sums, y.data, y.dtype);
  store_doubles(plain.statistics, job.statistics.data, job.statistics.dtype);
}

void ReferenceBackend::attention_backward(const AttentionRows& job, const View& dy, const View& dq,
                                          const View& dk, const View& dv, void* dbias) {
  const PlainAttention plain(job);
  const std::vector seed = as_doubles(dy);
  std::vector<double> slopes(plain.weights.size()), of_q(dq.numel()), of_k(dk.numel()),
      of_v(dv.numel());
  plain.for_each_term(job.v, [&](Int e, Int i, Int j) {
    slopes[e] += plain.dropout(e) * seed[i] * plain.v[j];
    of_v[j] += plain.dropout(e) * plain.weights[e] * seed[i];
  });
  // The gradient of the weights becomes that of the scores.
  plain.for_each_row([&](Int, Int begin, Int end) {
    double mean = 0;
    for (Int e = begin; e < end; ++e) mean += plain.weights[e] * slopes[e];
    for (Int e = begin; e < end; ++e) slopes[e] = plain.weights[e] * (slopes[e] - mean);
  });
  plain.for_each_term(job.k, [&](Int e, Int i, Int j) {
    of_q[i] += job.scale * slopes[e] * plain.k[j];
    of_k[j] += job.scale * slopes[e] * plain.q[i];
  });
  store_doubles(of_q, dq.data, dq.dtype);
  store_doubles(of_k, dk.data, dk.dtype);
  store_doubles(of_v, dv.data, dv.dtype);
  if (dbias != nullptr) store_doubles(slopes, dbias, job.statistics.dtype);
}

}  // namespace sievegrad::detail
