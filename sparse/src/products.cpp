#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {

void ProductObserver::observe(const Pattern& pattern, const Array& x, const Array& dy) {
  if (&pattern.structure() != &pattern_.structure()) return;
  // Copies, since both may be written to before they are read. A layer's are column-major.
  Term term{compute::clone(dy.transposed()).transposed(),
            compute::clone(x.transposed()).transposed()};
  if (pattern.by_column()) std::swap(term.rows, term.columns);
  const std::lock_guard lock(mutex_);
  terms_.push_back(std::move(term));
}

std::vector<ProductObserver::Term> ProductObserver::terms() const {
  const std::lock_guard lock(mutex_);
  return terms_;
}

void ProductObserver::observe(const Pattern& pattern, const FilterGradient& gradient) {
  if (pattern != pattern_) return;
  FilterGradient copy{gradient.job, compute::clone(gradient.x), compute::clone(gradient.dy)};
  const std::lock_guard lock(mutex_);
  convolutions_.push_back(std::move(copy));
}

std::vector<FilterGradient> ProductObserver::convolutions() const {
  const std::lock_guard lock(mutex_);
  return convolutions_;
}

void ProductObserver::share(double share, Shared shared) {
  const std::lock_guard lock(mutex_);
  const auto scale = [&](Array& dy) {
    dy = compute::binary(BinaryOp::Mul, compute::cast(dy, compute::accumulation_dtype(dy.dtype())),
                         share);
  };
  while (shared_terms_ < terms_.size()) scale(terms_[shared_terms_++].rows);
  while (shared_convolutions_ < convolutions_.size())
    scale(convolutions_[shared_convolutions_++].dy);
  shared_ = shared;
}

std::vector<std::shared_ptr<ProductObserver>> observers_of(const std::weak_ptr<Leaf>& leaf) {
  std::vector<std::shared_ptr<ProductObserver>> alive;
  const std::shared_ptr<Leaf> owner = leaf.lock();
  if (!owner) return alive;
  const std::lock_guard lock(owner->mutex);
  for (const auto& held : owner->observers) {
    if (auto observer = held.lock()) alive.push_back(std::move(observer));
  }
  return alive;
}

namespace prim {
namespace {

struct Spmm {
  Pattern pattern;
  Observed observed;

  static std::string_view name() { return "sparse matmul"; }
  Array run(const Array& values, const Array& x, const Array& bias) const {
    return compute::spmm(pattern, values, x, bias);
  }
  static Keep keep(bool needs_values, bool needs_x) {
    return {.first = needs_x, .second = needs_values};
  }
  Grads vjp(const Array& dy, const Saved& saved, const Needs& needs) const {
    const Array& values = saved.first;
    const Array& x = saved.second;
    Grads grads(3);
    if (needs[0]) {
      for (const auto& observer : observers_of(observed.leaf))
        observer->observe(observed.pattern, x, dy);
    }
    if (needs[0] && needs[1] && !is_grad_enabled()) {
      auto both = compute::spmm_backward(pattern, values, x, dy);
      grads[0] = std::move(both.values);
      grads[1] = std::move(both.x);
    } else {
      // Only stored entries are variables, so dy x^T is sampled and never formed whole.
      if (needs[0]) grads[0] = sddmm(pattern, dy, x);
      if (needs[1]) grads[1] = spmm(pattern.transposed(), values, dy);
    }
    if (needs[2]) grads[2] = sum_to(transpose(dy), pattern.rows());
    return grads;
  }
};

struct Sddmm {
  Pattern pattern;

  static std::string_view name() { return "sampled matmul"; }
  Array run(const Array& u, const Array& v) const { return compute::sddmm(pattern, u, v); }
  static Keep keep(bool needs_u, bool needs_v) { return {.first = needs_v, .second = needs_u}; }
  Grads vjp(const Array& dy, const Saved& saved, const Needs& needs) const {
    Grads grads(2);
    if (needs[0]) grads[0] = spmm(pattern, dy, saved.second);
    if (needs[1]) grads[1] = spmm(pattern.transposed(), dy, saved.first);
    return grads;
  }
};

}  // namespace

Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias,
           const std::optional<Observed>& blocks) {
  return apply(Spmm{pattern, blocks ? *blocks : Observed{pattern, leaf_behind(values)}}, values, x,
               bias);
}

Array sddmm(const Pattern& pattern, const Array& u, const Array& v) {
  return apply(Sddmm{pattern}, u, v);
}

}  // namespace prim
}  // namespace sievegrad::detail
