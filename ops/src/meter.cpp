#include <sievegrad/ops/detail/meter.h>

namespace sievegrad::detail {
namespace {

thread_local Meter* open_meter = nullptr;

}  // namespace

Meter::Meter(std::function<void(const ProductWork&)> listener)
    : listener_(std::move(listener)), outer_(std::exchange(open_meter, this)) {}

Meter::~Meter() { open_meter = outer_; }

MeteredProduct::MeteredProduct() : meter_(std::exchange(open_meter, nullptr)) {}

MeteredProduct::~MeteredProduct() { open_meter = meter_; }

void MeteredProduct::report(const Tensor& result, double terms,
                            std::initializer_list<Tensor> factors) const {
  meter_->listener_({static_cast<double>(result.numel()) * terms, factors});
}

}  // namespace sievegrad::detail
