#include <sievegrad/ops/detail/meter.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad::detail {
namespace {

thread_local Meter* open_meter = nullptr;

}  // namespace

Tensor FinishedCall::operator[](std::size_t position) const {
  const Tensor* given = std::get_if<Tensor>(&arguments[position]);
  return given == nullptr ? Tensor() : *given;
}

ProductWork FinishedCall::summing(double terms, std::vector<Tensor> factors) const {
  return {static_cast<double>(result.numel()) * terms, std::move(factors)};
}

Meter::Meter(std::function<void(const ProductWork&)> listener)
    : listener_(std::move(listener)), outer_(std::exchange(open_meter, this)) {
  ++interceptions;
}

Meter::~Meter() {
  open_meter = outer_;
  --interceptions;
}

bool Meter::is_listening() { return open_meter != nullptr; }

std::vector<Tensor> Meter::run(const AnyOperation& operation, std::span<const Value> arguments) {
  const std::unique_ptr<Meter, void (*)(Meter*)> hidden(std::exchange(open_meter, nullptr),
                                                        [](Meter* meter) { open_meter = meter; });
  std::vector<Tensor> results = operation.run(arguments);
  const UsingPlaceholders placeholders;
  ProductWork work = operation.traits.cost({arguments, results[0]});
  for (const Value& argument : arguments) {
    for (const Tensor& x : tensors_in(argument)) {
      if (x.defined() && unknown_dims(x).any()) work.multiply_adds.reset();
    }
  }
  hidden->listener_(work);
  return results;
}

}  // namespace sievegrad::detail
