#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/fused.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/masked/detail/attention.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/sparse/detail/products.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {
namespace {

using fused::Attention;

Array item_of(const Array& x, Int item) {
  return prim::reshape(prim::narrow(x, 0, item, 1), part_of(x.shape(), 1, x.rank()));
}

Array stacked(const std::vector<Array>& items) {
  return prim::reshape(prim::concat(items, 0), joined(std::ssize(items), items[0].shape()));
}

// The same mathematics as the fused kernels, in primitives: for gradients that are differentiated
// again. It keeps every weight.

Array weights_of(const Attention& job, Int item) {
  Array scores = prim::sddmm(job.pattern, item_of(job.q, item), item_of(job.k, item)) * job.scale;
  if (job.bias.defined()) scores = scores + job.bias;
  return values_of(stored_softmax(false, wrap(scores, job.pattern), 1));
}

Array dropped(const Attention& job, Int item, const Array& x) {
  return job.kept.defined() ? selected(item_of(job.kept, item), x * job.kept_scale) : x;
}

Grads composed_gradients(const Attention& job, const Array& dy) {
  const IndexMap& rows = elements_in({job.pattern.rows(), 1}, job.pattern);
  const Pattern transposed = job.pattern.transposed();
  std::array<std::vector<Array>, 4> parts;
  for (Int i = 0; i < job.q.size(0); ++i) {
    const Array seed = item_of(dy, i);
    const Array weights = weights_of(job, i);
    const Array slopes = dropped(job, i, prim::sddmm(job.pattern, seed, item_of(job.v, i)));
    const Array dscores =
        weights * (slopes - prim::gather(prim::segment_sum(weights * slopes, rows), rows));
    parts[0].push_back(prim::spmm(job.pattern, dscores * job.scale, item_of(job.k, i)));
    parts[1].push_back(prim::spmm(transposed, dscores * job.scale, item_of(job.q, i)));
    parts[2].push_back(prim::spmm(transposed, dropped(job, i, weights), seed));
    parts[3].push_back(dscores);
  }
  return {stacked(parts[0]), stacked(parts[1]), stacked(parts[2]),
          prim::sum_to(stacked(parts[3]), job.pattern.stored())};
}

/// It has four inputs to keep, which is more than `apply` saves.
class AttentionNode final : public Node {
 public:
  AttentionNode(const Attention& job, Array statistics)
      : job_(job), statistics_(std::move(statistics)) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const Array operand = std::exchange(job_.*operands[i], {});
      inputs.push_back(operand.defined() ? edge_of(operand) : Edge{});
      if (operand.defined()) saved_[i] = SavedArray(operand);
    }
  }

  std::string_view name() const override { return "scaled_dot_product_attention"; }

  void check() const override {
    const std::lock_guard lock(mutex_);
    for (const SavedArray& saved : saved_) saved.check(*this);
  }

  void release() override {
    const std::lock_guard lock(mutex_);
    for (SavedArray& saved : saved_) saved.release();
    job_.kept = statistics_ = {};
  }

  Grads backward(Grads& output_grads, const Needs& needs) override {
    const auto [job, statistics] = restore();
    const Array& dy = output_grads[0].values;
    if (is_grad_enabled()) return composed_gradients(job, dy);
    const auto [q, k, v, bias] = fused::attention_backward(job, statistics, dy, needs[3]);
    return {q, k, v, needs[3] ? prim::sum_to(bias, job.pattern.stored()) : Array()};
  }

 private:
  static constexpr std::array operands{&Attention::q, &Attention::k, &Attention::v,
                                       &Attention::bias};

  std::pair<Attention, Array> restore() const {
    const std::lock_guard lock(mutex_);
    Attention job = job_;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      saved_[i].check(*this);
      job.*operands[i] = saved_[i].restore(inputs[i]);
    }
    return {job, statistics_};
  }

  Attention job_;
  Array statistics_;
  std::array<SavedArray, 4> saved_;
};

/// Item by item, since the draws are four times the size of the flags.
Array draw_kept(Int items, Int entries, double dropout, Device device) {
  const PerRankRandomGuard per_rank;
  Array kept = compute::empty({items, entries}, boolean, device);
  for (Int i = 0; i < items; ++i) {
    const Array draws = compute::random(Distribution::Uniform, {1, entries}, float32, device);
    compute::copy_into(compute::compare(CompareOp::LessEqual, dropout, draws),
                       kept.sliced(0, i, 1));
  }
  return kept;
}

}  // namespace

Array attend(const Pattern& pattern, const Array& q, const Array& k, const Array& v,
             const Array& bias, double scale, double dropout) {
  Attention job{pattern, q, k, v, bias, scale};
  if (dropout > 0) {
    job.kept = draw_kept(q.size(0), pattern.stored(), dropout, q.device());
    job.kept_scale = dropout < 1 ? 1 / (1 - dropout) : 0;
  }
  const auto [output, statistics] = fused::attention(job);
  if (is_grad_enabled() &&
      (requires_grad(q) || requires_grad(k) || requires_grad(v) || requires_grad(bias))) {
    output.history().edge = {make_node<AttentionNode>(job, statistics)};
  }
  return output;
}

}  // namespace sievegrad::detail
