#include "round_trip.h"

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/private_draws.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>

namespace sievegrad::detail {

StoredEntries::StoredEntries(const Tensor& like)
    : type_(like), values_shape_(raw_values(like).shape()), size_(like.nnz()) {
  if (!like.is_masked()) return;
  present_ = {compute::nonzero(type_.mask), size_, IndexMap::Sources::Distinct};
  size_ = present_.sources().size(0);
}

Tensor StoredEntries::take(const Tensor& x) const {
  const Array flat =
      prim::reshape(values_on(type_.pattern, zero_filled(x)), checked_numel(values_shape_));
  return wrap(present_.defined() ? prim::gather(flat, present_) : flat);
}

Tensor StoredEntries::rebuild(const Tensor& vector) const {
  const Array& given = strided_values(vector);
  const Array flat = present_.defined() ? prim::segment_sum(given, present_) : prim::clone(given);
  return wrap(prim::reshape(flat, values_shape_), type_.pattern, type_.mask);
}

const std::vector<Int>& StoredEntries::positions() const {
  if (std::ssize(positions_) == size_) return positions_;
  const Array all = type_.pattern.is_sparse()
                        ? ravel(coordinates(type_.pattern), type_.shape)
                        : compute::iota(checked_numel(type_.shape), type_.device);
  return positions_ = wrap(present_.defined() ? prim::gather(all, present_) : all).to_vector<Int>();
}

Shape StoredEntries::index_of(Int entry) const { return index_at(positions()[entry], type_.shape); }

RoundTrip::RoundTrip(autograd::CheckedFunction function, const Tensors& inputs)
    : function_(std::move(function)), inputs_(inputs), rng_state_(get_rng_state()) {
  for (Int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i].requires_grad()) variables_.push_back({i, StoredEntries(inputs[i])});
  }
  const Tensors results = call(copies());
  for (Int i = 0; i < std::ssize(results); ++i) {
    if (results[i].defined() && is_differentiable(results[i].dtype())) {
      outputs_.push_back({i, StoredEntries(results[i])});
    }
  }
}

Tensors RoundTrip::copies() const {
  Tensors leaves;
  for (const Tensor& x : inputs_)
    leaves.push_back(x.detach().clone().requires_grad_(x.requires_grad()));
  return leaves;
}

Tensors RoundTrip::vectors() const {
  Tensors leaves;
  for (const auto& [position, entries] : variables_) {
    leaves.push_back(entries.take(inputs_[position].detach()).clone().requires_grad_());
  }
  return leaves;
}

Tensors RoundTrip::call(const Tensors& arguments) const {
  const PrivateDraws same_numbers(rng_state_);
  const ErrorScope users_code("");
  return function_(arguments);
}

Tensors RoundTrip::entries_of(const Tensors& results) const {
  Tensors taken;
  for (const auto& [position, entries] : outputs_) {
    if (position >= std::ssize(results) || results[position].shape() != entries.type().shape) {
      fail<ShapeError>("the shape of output {} changes with the inputs' values.", position);
    }
    taken.push_back(entries.take(results[position]));
  }
  return taken;
}

Tensors RoundTrip::operator()(const Tensors& vectors) const {
  if (vectors.size() != variables_.size()) {
    fail<ValueError>("the strided form takes {} tensors, not {}.", variables_.size(),
                     vectors.size());
  }
  Tensors arguments;
  for (const Tensor& x : inputs_) arguments.push_back(x.requires_grad() ? Tensor() : x.clone());
  for (std::size_t i = 0; i < vectors.size(); ++i) {
    const auto& [position, entries] = variables_[i];
    if (vectors[i].shape() != Shape(entries.size())) {
      fail<ShapeError>("input {} has {} entries, not the shape {}.", position, entries.size(),
                       vectors[i].shape());
    }
    arguments[position] = entries.rebuild(vectors[i]);
  }
  return entries_of(call(arguments));
}

Tensors with_stored_zeros(const Tensors& inputs) {
  constexpr Int most_elements = Int{1} << 24;
  Tensors filled_up = inputs;
  for (Tensor& x : filled_up) {
    if (x.is_masked())
      fail<ValueError>("masked=False cannot make absent entries present. Drop it.");
    if (!x.is_sparse() || !x.requires_grad()) continue;
    if (x.layout() == sparse_semi_structured) {
      fail<ValueError>("masked=False would store every entry, which 2:4 cannot. Pass masked=True.");
    }
    if (x.numel() > most_elements) {
      fail<ValueError>(
          "masked=False would store all of the shape {}, above the limit of {} entries. Check a "
          "smaller case, or pass masked=True.",
          x.shape(), most_elements);
    }
    const Tensor everywhere = wrap(compute::full(x.shape(), true, boolean, x.device()));
    x = x.detach().sparse_mask(converted(everywhere, pattern_of(x).form())).requires_grad_();
  }
  return filled_up;
}

}  // namespace sievegrad::detail
