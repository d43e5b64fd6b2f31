#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/product_observer.h>
#include <sievegrad/sparse/detail/products.h>

#include <fmt/format.h>

namespace sievegrad::detail {
namespace {

std::string replica_type(const Tensor& x) {
  const Form form = form_of(x);
  std::string text =
      fmt::format("{}{} {} {}", x.is_masked() ? "masked " : "", to_string(form.layout),
                  to_string(x.dtype()), to_string(form.shape));
  if (!form.cell().empty()) text += fmt::format(" in cells of {}", to_string(form.cell()));
  if (form.index_dtype == int32) text += " with int32 indices";
  if (form.groups_by_column) text += ", transposed";
  return x.requires_grad() ? text : text + ", frozen";
}

std::uint32_t positions_checksum(const Tensor& x) {
  std::vector<Array> arrays{mask_of(x)};
  if (x.is_sparse()) {
    arrays.push_back(pattern_of(x).structure().offsets);
    arrays.push_back(pattern_of(x).structure().indices);
  }
  std::uint32_t sum = 0;
  for (const Array& array : arrays) {
    if (!array.defined()) continue;
    const Array held = compute::contiguous(compute::transfer(array, cpu));
    sum = checksum({held.view().as<char>(),
                    static_cast<std::size_t>(held.numel() * element_size(held.dtype()))},
                   sum);
  }
  return sum;
}

/// Positions travel only if some rank's differ. A tensor that has them already keeps its memory.
void take_from_first_rank(Link& link, const Tensor& x) {
  const NoGradGuard no_grad;
  if ((x.is_sparse() || x.is_masked()) && !link.is_same_on_every_rank(positions_checksum(x))) {
    Parts parts = to_parts(x);
    for (Tensor& part : parts.tensors) part = wrap(link.broadcast(values_of(part)));
    if (link.rank() != 0) x.set_data(from_parts(parts.description, parts.tensors));
    return;
  }
  const Array values = link.broadcast(raw_values(x));
  if (link.rank() == 0) return;
  if (may_repeat_elements(raw_values(x).view())) return x.set_data(wrap_like(values, x));
  wrap(raw_values(x)).copy_(wrap(values));
}

distributed::Communicator& required(const std::shared_ptr<distributed::Communicator>& given) {
  if (!given) fail<ValueError>("the communicator is null. Pass mpi_world().");
  return *given;
}

}  // namespace

Replicas::Replicas(const nn::NamedTensors& parameters, const nn::NamedTensors& buffers,
                   std::shared_ptr<distributed::Communicator> communicator,
                   const distributed::DataParallelOptions& options)
    : communicator_(std::move(communicator)),
      setup_link_(required(communicator_)),
      step_link_(*communicator_),
      rewiring_link_(*communicator_),
      bucket_bytes_(options.bucket_bytes) {
  for (const auto& [name, x] : parameters) {
    // A parameter of integers, which Python allows, has no gradient and is copied like a buffer.
    if (is_differentiable(x.dtype())) parameters_.push_back({name, x});
  }
  fingerprints_.resize(parameters_.size());
  nn::NamedTensors all = parameters;
  all.insert(all.end(), buffers.begin(), buffers.end());
  Claims claims{{"bucket_bytes", std::to_string(bucket_bytes_)}};
  for (const auto& [name, x] : all) claims.emplace_back(name, replica_type(x));
  setup_link_.check_same(claims);
  check_at_least("bucket_bytes", bucket_bytes_, 1);
  if (parameters_.empty()) fail<ValueError>("the model has no parameters.");
  for (const auto& [name, x] : all) {
    check_has_values(x.device());
    take_from_first_rank(setup_link_, x);
  }
  random_state_ = setup_link_.first_ranks_random_state();
}

std::shared_ptr<Replicas> Replicas::of(const Tensor& parameter) {
  const std::shared_ptr<Leaf>& leaf = raw_values(parameter).history().leaf;
  if (!leaf) return nullptr;
  const std::lock_guard lock(leaf->mutex);
  return std::dynamic_pointer_cast<Replicas>(leaf->listener.lock());
}

void Replicas::listen() {
  for (const ReplicatedParameter& parameter : parameters_) {
    const std::shared_ptr<Leaf>& leaf = raw_values(parameter.tensor).history().leaf;
    if (!leaf) continue;
    const std::lock_guard lock(leaf->mutex);
    leaf->listener = weak_from_this();
  }
}

Claims Replicas::step_claims() {
  Claims claims{{"the checksum of the optimizer's settings and count of steps",
                 fmt::format("{:08x}", std::exchange(settings_, 0))}};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const Tensor& x = parameters_[i].tensor;
    Fingerprint& seen = fingerprints_[i];
    if (seen.pattern != pattern_of(x) || seen.mask.impl() != mask_of(x).impl())
      seen = {pattern_of(x), mask_of(x), positions_checksum(x)};
    std::string text = replica_type(x);
    if (x.is_sparse() || x.is_masked())
      text += fmt::format(" on the pattern {:08x} of {} entries", seen.checksum, x.nnz());
    if (!observers_of(raw_values(x).history().leaf).empty()) text += ", about to be rewired";
    claims.emplace_back(parameters_[i].name, std::move(text));
  }
  return claims;
}

double Replicas::backward(const Tensor& loss, double weight) {
  check_at_least("weight", weight, 0);
  if (weight > 0 && !loss.defined()) fail<ValueError>("without a loss, the weight must be 0.");
  if (exchange_ != nullptr) fail<ValueError>("was called during its own backward pass.");
  listen();
  GradientExchange exchange(step_link_, parameters_, bucket_bytes_, step_claims(),
                            weight > 0 ? loss.item() : 0, weight);
  if (weight > 0 && loss.requires_grad()) {
    const std::shared_ptr<void> scope(nullptr, [this](void*) { exchange_ = nullptr; });
    exchange_ = &exchange;
    loss.backward();
  }
  const GradientExchange::Totals totals = exchange.finish();
  random_state_ = totals.random_state;
  // A rank with no example has drawn less. It catches up, so that rank 0's checkpoint holds the
  // state of every rank that shares its seed.
  if (const RngState own = get_rng_state();
      own.seed == random_state_.seed && own.draws < random_state_.draws) {
    set_rng_state(random_state_);
  }
  has_unsummed_gradients_ = false;
  return totals.loss;
}

void Replicas::gradient_arrived(const Leaf& leaf) {
  has_unsummed_gradients_ = true;
  if (exchange_ != nullptr) exchange_->gradient_arrived(leaf);
}

distributed::Traffic Replicas::traffic() const {
  return {setup_link_.bytes_sent(), step_link_.bytes_sent(), rewiring_link_.bytes_sent()};
}

void Replicas::note_settings(std::span<const double> settings) {
  if (has_unsummed_gradients_) {
    fail<distributed::DistributedError>(
        "the optimizer would step by this rank's gradient alone. Call the DataParallel's backward "
        "in place of the loss's own, or to train alone, drop the DataParallel.");
  }
  // As float32, since two machines' cosines may give learning rates that differ in the last bit.
  const std::vector<float> rounded(settings.begin(), settings.end());
  settings_ +=
      checksum({reinterpret_cast<const char*>(rounded.data()), rounded.size() * sizeof(float)});
}

void note_step_settings(const Tensor& parameter, std::span<const double> settings) {
  if (const std::shared_ptr<Replicas> replicas = Replicas::of(parameter))
    replicas->note_settings(settings);
}

}  // namespace sievegrad::detail

namespace sievegrad::distributed {

DataParallel::DataParallel(const nn::NamedTensors& parameters, const nn::NamedTensors& buffers,
                           std::shared_ptr<Communicator> communicator,
                           const DataParallelOptions& options) {
  const detail::ErrorScope scope("DataParallel");
  detail::refuse_in_trace({}, detail::Escape::Unrecorded);
  replicas_ =
      std::make_shared<detail::Replicas>(parameters, buffers, std::move(communicator), options);
  replicas_->listen();
}

double DataParallel::backward(const Tensor& loss, double weight) const {
  const detail::ErrorScope scope("DataParallel.backward");
  detail::refuse_in_trace({}, detail::Escape::Gradient);
  return replicas_->backward(loss, weight);
}

Traffic DataParallel::traffic() const { return replicas_->traffic(); }

}  // namespace sievegrad::distributed
