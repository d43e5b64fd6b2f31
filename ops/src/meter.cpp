#include <sievegrad/ops/detail/meter.h>

namespace sievegrad::detail {
namespace {

thread_local Meter* open_meter = nullptr;

}  // namespace

Meter::Meter(std::function<void(const ProductWork&)> listener)
    : listener_(std::move(listener)), outer_(std::exchange(open_meter, this)) {}

Meter::~Meter() { open_meter = outer_; }

void Meter::note_count_shown(const Tensor& x) {
  if (open_meter != nullptr && !x.is_nnz_known()) open_meter->are_sizes_known_ = false;
}

MeteredProduct::MeteredProduct() : meter_(std::exchange(open_meter, nullptr)) {}

MeteredProduct::~MeteredProduct() { open_meter = meter_; }

void MeteredProduct::report(const Tensor& result, double terms,
                            std::initializer_list<Tensor> factors) const {
  const double count = static_cast<double>(result.numel()) * terms;
  meter_->listener_({meter_->are_sizes_known_ ? std::optional(count) : std::nullopt, factors});
}

}  // namespace sievegrad::detail
