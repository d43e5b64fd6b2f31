#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/detail/reads.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {
namespace {

/// The same part of an array that has further dimensions at its end.
Part with_batch(Part part, const Shape& batch) {
  const Int count = checked_numel(batch);
  for (Int& stride : part.strides) stride *= count;
  part.offset *= count;
  part.whole = joined(part.whole, batch);
  part.shape = joined(part.shape, batch);
  part.strides = joined(part.strides, contiguous_strides(batch));
  return part;
}

Array after_steps(const Path& path, Array x, const Shape& batch, const Addition& addition) {
  for (const route::Step& step : path.steps) {
    if (const auto* reshape = std::get_if<route::Reshape>(&step)) {
      x = prim::reshape(x, joined(reshape->shape, batch));
    } else if (const auto* pick = std::get_if<route::Pick>(&step)) {
      x = prim::pick(x, with_batch(pick->part, batch));
    } else if (const auto* gather = std::get_if<route::Gather>(&step)) {
      x = prim::gather(x, gather->map, gather->dim);
    } else {
      x = addition.along(step, x);
    }
  }
  return x;
}

}  // namespace

route::Step::Step(const Step& other) = default;
route::Step& route::Step::operator=(const Step& other) = default;
route::Step::~Step() = default;

Path Path::then(const route::Step& step) const {
  Path longer = *this;
  longer.steps.push_back(step);
  return longer;
}

Array follow(const std::vector<Path>& paths, Arrays arrays, const Shape& shape, const Shape& batch,
             const Addition& addition) {
  const Shape whole = joined(shape, batch);
  Arrays terms;
  for (const Path& path : paths) {
    const Array& x = arrays[path.input];
    const Shape own = path.target ? joined(path.target->values_shape(), batch) : whole;
    terms.push_back(x.defined() ? prim::expand(after_steps(path, x, batch, addition), own) : x);
  }
  arrays.clear();
  Array total;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    Array term = std::move(terms[i]);
    const Path& path = paths[i];
    if (!term.defined() && !(path.overwrites && total.defined())) continue;
    if (!path.target) {
      total = total.defined() ? addition.of_two(total, term) : std::move(term);
      continue;
    }
    const Part part = with_batch(*path.target, batch);
    if (!total.defined()) {
      total = prim::embed(term, part);
      continue;
    }
    if (!term.defined()) {
      term = compute::zeros({}, total.dtype(), total.device()).broadcast(part.values_shape());
    }
    if (!path.overwrites) term = addition.of_two(prim::pick(total, part), term);
    // Reusing the total makes a loop of assignments cost its parts.
    if (!may_update(total)) total = prim::clone(total);
    prim::assign(total, part, term);
  }
  return total;
}

}  // namespace sievegrad::detail
