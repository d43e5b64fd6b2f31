#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/nn/detail/summary.h>
#include <sievegrad/ops/detail/meter.h>

#include <cmath>

namespace sievegrad::detail {
namespace {

void add_count(Int& sum, Int term, Int times = 1) {
  if (__builtin_mul_overflow(term, times, &term) || __builtin_add_overflow(sum, term, &sum))
    fail<ValueError>("summary: a count reaches 2^63. Summarise a part of the model at a time.");
}

void add_count(std::optional<Int>& sum, std::optional<Int> term) {
  if (sum && term) return add_count(*sum, *term);
  sum.reset();
}

void add_flops(std::optional<double>& sum, std::optional<double> term) {
  sum = sum && term ? std::optional(*sum + *term) : std::nullopt;
}

std::optional<double> dense_flops(const ProductWork& work) {
  return work.multiply_adds ? std::optional(2 * *work.multiply_adds) : std::nullopt;
}

/// Unset if a factor's count is unknown.
std::optional<double> stored_flops(const ProductWork& work) {
  if (!work.multiply_adds) return {};
  double flops = 2 * *work.multiply_adds;
  for (const Tensor& factor : work.factors) {
    if (!factor.is_nnz_known()) return {};
    if (factor.is_sparse() && flops > 0) flops = flops / factor.numel() * factor.nnz();
  }
  return std::round(flops);
}

bool lies_within(const std::string& layer, const std::string& outer) {
  return outer.empty() || layer == outer || layer.starts_with(outer + '.');
}

class Ledger {
 public:
  void add_tensor(const std::string& name, const Tensor& x, bool is_parameter) {
    const std::size_t dot = name.rfind('.');
    const std::string layer = name.substr(0, dot == std::string::npos ? 0 : dot);
    owners_.emplace(&raw_values(x).storage(), layer);
    const bool is_known = x.is_nnz_known();
    for (LayerSummary* row : {&rows_[layer], &total_}) {
      add_count(row->bytes, is_known ? std::optional(x.nbytes()) : std::nullopt);
      add_count(row->dense_bytes, x.numel(), element_size(x.dtype()));
      if (!is_parameter) continue;
      add_count(row->parameters, is_known ? std::optional(x.nnz()) : std::nullopt);
      add_count(row->dense_parameters, x.numel());
    }
  }

  void add_product(const ProductWork& work, const std::string& running) {
    // A layer may use a submodule's weight without calling that submodule.
    std::string layer = running;
    for (const Tensor& factor : work.factors) {
      const auto owner = owners_.find(&raw_values(factor).storage());
      if (owner != owners_.end() && lies_within(owner->second, running)) layer = owner->second;
    }
    const std::optional<double> flops = stored_flops(work);
    for (LayerSummary* row : {&rows_[layer], &total_}) {
      add_flops(row->flops, flops);
      add_flops(row->dense_flops, dense_flops(work));
    }
  }

  Summary in_order(const std::vector<std::string>& layers) const {
    Summary summary{{}, total_};
    for (const std::string& layer : layers) {
      if (rows_.contains(layer)) summary.layers.emplace_back(rows_.at(layer)).name = layer;
    }
    return summary;
  }

 private:
  std::map<std::string, LayerSummary> rows_;
  LayerSummary total_;
  std::map<const Storage*, std::string> owners_;
};

/// Puts a model into eval mode, and then each module back into its own.
class Evaluating {
 public:
  explicit Evaluating(nn::Module& model) {
    visit(model, "");
    model.eval();
  }
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;
  ~Evaluating() {
    for (const auto& [module, mode] : modes_) module->train(mode);
  }

  const std::vector<std::string>& layers() const { return layers_; }

 private:
  void visit(nn::Module& module, const std::string& name) {
    modes_.emplace_back(&module, module.is_training());
    layers_.push_back(name);
    for (const auto& [own, child] : module.named_children())
      visit(*child, name.empty() ? own : fmt::format("{}.{}", name, own));
  }

  std::vector<std::pair<nn::Module*, bool>> modes_;
  std::vector<std::string> layers_;
};

}  // namespace

Summary summarise(const SummarisedModel& model) {
  refuse_in_trace("summary", Escape::Unrecorded);
  Ledger ledger;
  for (const auto& [name, x] : model.parameters) ledger.add_tensor(name, x, true);
  for (const auto& [name, x] : model.buffers) ledger.add_tensor(name, x, false);
  const Meter meter(
      [&](const ProductWork& work) { ledger.add_product(work, model.running_layer()); });
  const NoGradGuard no_grad;
  model.forward();
  return ledger.in_order(model.layers);
}

}  // namespace sievegrad::detail

namespace sievegrad {

Summary summary(nn::Module& model, const std::function<void()>& forward) {
  const detail::Evaluating evaluating(model);
  return detail::summarise({evaluating.layers(), model.named_parameters(), model.named_buffers(),
                            forward, [] { return std::string(); }});
}

Summary summary(nn::Module& model, const Tensor& input) {
  return summary(model, [&] { model(input); });
}

}  // namespace sievegrad
