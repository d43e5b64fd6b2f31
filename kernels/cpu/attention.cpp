// Attention a strip of rows at a time, so that weights exist only in a cache. Backward computes
// them again twice: by rows for the queries, and by columns for the keys and values. Each sum then
// pulls its own terms, and the thread count cannot change a bit.

#include "cpu_backend.h"
#include "row_strip.h"

namespace sievegrad::detail::tuned {
namespace {

/// A row's weights are exp(score - top) * inverse_total.
template <class T>
struct RowStatistics {
  T top;
  T inverse_total;
};

/// Attention for `items` consecutive items, from the item `first` on.
template <class T, class Index>
class AttentionItems {
 public:
  AttentionItems(const AttentionRows& job, Int first, Int items)
      : job_(job),
        pattern_(job.pattern),
        first_(first),
        items_(items),
        q_(own(job.q), Dense::Read),
        k_(own(job.k), Dense::Read),
        v_(own(job.v), Dense::Read),
        bias_(static_cast<const T*>(job.bias)),
        statistics_(own(job.statistics).template as<RowStatistics<T>>()) {}

  void forward(const View& y) const {
    const Dense out(own(y), Dense::Write);
    const FoldLoop largest = fold_loop(ReduceOp::Max, dtype_of<T>, true);
    by_rows([&](const Part& strip) {
      T* weights = strip.weights();
      RowStatistics<T>* statistics = statistics_of(strip);
      score(strip, q_, k_, own_positions(strip));
      strip.for_each_row([&](Int row, Int begin, Int end) {
        largest(weights + begin, end - begin, 0, 1, &statistics[row].top);
      });
      exponentiate_rows(strip);
      strip.for_each_row([&](Int row, Int begin, Int end) {
        statistics[row].inverse_total = 1 / total(weights + begin, end - begin);
      });
      normalise_rows(strip);
      drop(strip, weights, own_positions(strip));
      strip.sums(weights, v_, out);
    });
    out.store();
  }

  void backward(const View& seed, const View& of_q, const View& of_k, const View& of_v,
                void* dbias) const {
    const Dense dy(own(seed), Dense::Read);
    const HostBuffer<T> centres(items_ * pattern_.rows);
    const Dense dq(own(of_q), Dense::Write);
    const Dense dk(own(of_k), Dense::Write);
    const Dense dv(own(of_v), Dense::Write);
    by_rows([&](const Part& strip) {
      slopes_by_rows(strip, dy, centres.data() + strip.item * pattern_.rows);
      if (dbias != nullptr) {
        std::copy_n(
            strip.slopes(), strip.entries,
            static_cast<T*>(dbias) + (first_ + strip.item) * pattern_.stored + strip.first_entry);
      }
      scale(strip.slopes(), strip.entries, static_cast<T>(job_.scale));
      strip.sums(strip.slopes(), k_, dq);
    });
    const TransposePlan& plan = TransposePlan::of(pattern_);
    for_each_strip<T, Index>(
        items_, pattern_.columns, plan.offsets.data(), plan.indices.data(), pitch(),
        [&](const Part& strip) {
          const Index* sources = reinterpret_cast<const Index*>(plan.sources.data());
          const auto position = [from = sources + strip.first_entry](Int k) { return from[k]; };
          slopes_by_columns(strip, dy, centres.data() + strip.item * pattern_.rows, position);
          strip.sums(strip.slopes(), q_, dk);
          drop(strip, strip.weights(), position);
          strip.sums(strip.weights(), dy, dv);
        });
    for (const Dense* gradient : {&dq, &dk, &dv}) gradient->store();
  }

 private:
  using Part = RowStrip<T, Index>;

  /// The part of an array that belongs to these items.
  View own(View array) const {
    array.data =
        array.as<char>() + first_ * array.shape[1] * array.shape[2] * element_size(array.dtype);
    array.shape[0] = items_;
    return array;
  }

  Int pitch() const { return std::max(k_.pitch(), v_.pitch()); }

  template <class Body>
  void by_rows(const Body& body) const {
    for_each_strip<T, Index>(items_, pattern_.rows, pattern_.offsets, pattern_.indices, pitch(),
                             body);
  }

  RowStatistics<T>* statistics_of(const Part& strip) const {
    return statistics_ + strip.item * pattern_.rows;
  }

  static auto own_positions(const Part& strip) {
    return [first = strip.first_entry](Int k) { return first + k; };
  }

  static void scale(T* numbers, Int count, T factor) {
    for (Int k = 0; k < count; ++k) numbers[k] *= factor;
  }

  T total(const T* numbers, Int count) const {
    constexpr Int most_in_one_fold = 4096;
    if (count > most_in_one_fold) {
      return total(numbers, count / 2) + total(numbers + count / 2, count - count / 2);
    }
    T result = 0;
    sum_(numbers, count, 0, 1, &result);
    return result;
  }

  void exponentiate(const Part& strip) const {
    void* const operands[]{strip.weights(), strip.weights()};
    exp_(operands, strip.entries);
  }

  /// `position` gives an entry's place in the pattern.
  template <class Position>
  void score(const Part& strip, const Dense& own, const Dense& gathered, Position position) const {
    strip.dots(own, gathered, strip.weights());
    scale(strip.weights(), strip.entries, static_cast<T>(job_.scale));
    for (Int k = 0; bias_ != nullptr && k < strip.entries; ++k) {
      strip.weights()[k] += bias_[position(k)];
    }
  }

  template <class Position>
  void drop(const Part& strip, T* numbers, Position position) const {
    if (job_.kept == nullptr) return;
    const bool* kept = job_.kept + (first_ + strip.item) * pattern_.stored;
    const std::array<T, 2> factors{0, static_cast<T>(job_.kept_scale)};
    for (Int k = 0; k < strip.entries; ++k) numbers[k] *= factors[kept[position(k)]];
  }

  void exponentiate_rows(const Part& strip) const {
    strip.for_each_row([&, weights = strip.weights()](Int row, Int begin, Int end) {
      const T top = statistics_of(strip)[row].top;
      for (Int k = begin; k < end; ++k) weights[k] -= top;
    });
    exponentiate(strip);
  }

  void normalise_rows(const Part& strip) const {
    strip.for_each_row([&](Int row, Int begin, Int end) {
      scale(strip.weights() + begin, end - begin, statistics_of(strip)[row].inverse_total);
    });
  }

  /// The gradient of the scores. A row's centre is the weighted mean of its weights' gradients.
  void slopes_by_rows(const Part& strip, const Dense& dy, T* centres) const {
    const T* weights = strip.weights();
    T* slopes = strip.slopes();
    score(strip, q_, k_, own_positions(strip));
    exponentiate_rows(strip);
    normalise_rows(strip);
    strip.dots(dy, v_, slopes);
    drop(strip, slopes, own_positions(strip));
    for (Int k = 0; k < strip.entries; ++k) slopes[k] *= weights[k];
    strip.for_each_row([&](Int row, Int begin, Int end) {
      const T centre = centres[row] = total(slopes + begin, end - begin);
      for (Int k = begin; k < end; ++k) slopes[k] -= weights[k] * centre;
    });
  }

  /// The weights, and the gradient of the dots, for a strip of the transposed pattern.
  template <class Position>
  void slopes_by_columns(const Part& strip, const Dense& dy, const T* centres,
                         Position position) const {
    T* weights = strip.weights();
    T* slopes = strip.slopes();
    const RowStatistics<T>* statistics = statistics_of(strip);
    score(strip, k_, q_, position);
    for (Int k = 0; k < strip.entries; ++k) weights[k] -= statistics[strip.indices[k]].top;
    exponentiate(strip);
    strip.dots(v_, dy, slopes);
    drop(strip, slopes, position);
    const auto factor = static_cast<T>(job_.scale);
    for (Int k = 0; k < strip.entries; ++k) {
      const Index row = strip.indices[k];
      weights[k] *= statistics[row].inverse_total;
      slopes[k] = weights[k] * (slopes[k] - centres[row]) * factor;
    }
  }

  const AttentionRows& job_;
  CompressedRows pattern_;
  Int first_;
  Int items_;
  Dense q_;
  Dense k_;
  Dense v_;
  const T* bias_;
  RowStatistics<T>* statistics_;
  FoldLoop sum_ = fold_loop(ReduceOp::Sum, dtype_of<T>, true);
  MapLoop exp_ = unary_loop(UnaryOp::Exp, dtype_of<T>);
};

/// Calls `body(AttentionItems)` until every item is done. A row gathers keys from all over its
/// item, so halves are widened an item at a time, or a few items at a time where they are small.
template <class Body>
void for_each_item_group(const AttentionRows& job, const Body& body) {
  constexpr Int group_elements = Int{1} << 19;
  const Int items = job.q.shape[0];
  const Int item_elements = 1 + (job.q.numel() + job.k.numel() + job.v.numel()) / items;
  const Int step = is_half(job.q.dtype) ? ceil_div(group_elements, item_elements) : items;
  const auto run = [&]<class T, class Index>(T, Index) {
    for (Int first = 0; first < items; first += step) {
      body(AttentionItems<T, Index>(job, first, std::min(step, items - first)));
    }
  };
  const bool narrow = job.pattern.index_dtype == int32;
  if (job.q.dtype == float64) return narrow ? run(double{}, std::int32_t{}) : run(double{}, Int{});
  narrow ? run(float{}, std::int32_t{}) : run(float{}, Int{});
}

}  // namespace

void CpuBackend::attention(const AttentionRows& job, const View& y) {
  for_each_item_group(job, [&](const auto& items) { items.forward(y); });
}

void CpuBackend::attention_backward(const AttentionRows& job, const View& dy, const View& dq,
                                    const View& dk, const View& dv, void* dbias) {
  for_each_item_group(job, [&](const auto& items) { items.backward(dy, dq, dk, dv, dbias); });
}

}  // namespace sievegrad::detail::tuned
