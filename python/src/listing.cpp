// A matrix's entries in the order in which a caller lists them, for sievegrad.torch.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/heads.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using detail::Array;
using detail::floating_values;
using detail::IndexMap;
using detail::Pattern;
using detail::Placement;
using detail::strided_values;
using detail::values_of;
using detail::wrap;
namespace compute = detail::compute;
namespace prim = detail::prim;

class Listing {
 public:
  explicit Listing(Placement placement) : placement_(std::move(placement)) {}

  Tensor assemble(X values) const { return placed(strided_values(values), placement_); }
  /// The reverse, in which a repeated entry appears once for each time that it is listed.
  Tensor listed(X matrix) const { return wrap(prim::gather(values_of(matrix), destinations())); }
  /// A matrix whose values take no memory, and mean nothing.
  Tensor unread(DType dtype) const {
    return wrap(compute::zeros({}, dtype, pattern().device()).broadcast(pattern().values_shape()),
                pattern());
  }

  /// Divides values of [count] or [count, heads] by their rows' counts of entries.
  Tensor averaging(X values) const {
    const Array& counts = plans_.get<Array, Tensor>(0, [&] {
      const Array& offsets = csr().structure().offsets;
      const Array lengths = offsets.sliced(0, 1, csr().rows()) - offsets.sliced(0, 0, csr().rows());
      const Array rows = detail::segment_of_each(offsets, csr().stored());
      return prim::gather(compute::gather(lengths, rows), destinations());
    });
    const Shape shape = values.dim() == 1 ? counts.shape() : Shape{counts.size(0), 1};
    return wrap(floating_values(values) /
                compute::reshape(compute::cast(counts, values.dtype()), shape));
  }

  // These take the values of all heads in the listed order. The caller has checked the shapes.
  Tensor spmm(X values, X x) const {
    detail::check_same_dtype(values, x);
    return wrap(prim::head_spmm(heads(), prim::segment_sum(floating_values(values), repeats()),
                                values_of(x)));
  }
  Tensor sddmm(X u, X v) const {
    detail::check_same_dtype(u, v);
    return wrap(
        prim::gather(prim::head_sddmm(heads(), floating_values(u), values_of(v)), repeats()));
  }
  /// No entry repeats.
  Tensor softmax(X values, MaybeTensor result) const {
    const bool is_known = result.defined() && result.shape() == values.shape();
    return wrap(prim::head_softmax(heads(), floating_values(values),
                                   is_known ? values_of(result) : Array()));
  }

  const Pattern& pattern() const { return placement_.pattern; }
  const IndexMap& destinations() const { return placement_.destinations; }

 private:
  const Pattern& csr() const {
    if (pattern().layout() == sparse_csr) return pattern();
    detail::fail<LayoutError>("heads and means need indices in COO or CSR, not {}.",
                              pattern().layout());
  }

  /// The kernels for heads follow a permutation themselves, but repeats are added up first.
  IndexMap repeats() const { return destinations().is_distinct() ? IndexMap() : destinations(); }

  compute::Heads heads() const {
    if (!destinations().is_distinct()) return {csr()};
    const Int count = csr().stored();
    return {csr(), plans_.get<Array>(0, [&] {
              return compute::scatter(compute::iota(count, csr().device()),
                                      destinations().sources(), count);
            })};
  }

  Placement placement_;
  detail::PlanCache plans_;
};

template <class... Arguments>
py::cpp_function bound(const std::shared_ptr<const Listing>& listing,
                       Tensor (Listing::*method)(Arguments...) const) {
  return {[listing, method](Arguments... arguments) {
    const Unlocked unlocked((is_long(arguments) || ...));
    return (*listing.*method)(arguments...);
  }};
}

/// A Listing's members by name.
py::object members_of(Placement placement) {
  const auto listing = std::make_shared<const Listing>(std::move(placement));
  const IndexMap& destinations = listing->destinations();
  const Int stored = listing->pattern().stored();
  // Assembling mostly moves nothing, and then is not worth the release of the GIL.
  const auto assemble = [listing](X values) { return listing->assemble(values); };
  return py::dict("assemble"_a = py::cpp_function(assemble),
                  "listed"_a = bound(listing, &Listing::listed),
                  "pattern"_a = bound(listing, &Listing::unread),
                  "averaging"_a = bound(listing, &Listing::averaging),
                  "spmm_by_heads"_a = bound(listing, &Listing::spmm),
                  "sddmm_by_heads"_a = bound(listing, &Listing::sddmm),
                  "softmax_by_heads"_a = bound(listing, &Listing::softmax), "stored"_a = stored,
                  "count"_a = destinations.defined() ? destinations.sources().size(0) : stored,
                  "is_canonical"_a = !destinations.defined());
}

/// `indices` are the index arrays of the layout. COO gives a matrix in CSR.
Placement checked_placement(const Tensors& indices, Layout layout, const Shape& size,
                            MaybeShape blocksize) {
  const detail::InsistOnChecks insist;
  const bool has_offsets = layout != sparse_coo && layout != sparse_semi_structured;
  const auto has_rank = [&](X array) { return array.dim() == (has_offsets ? 1 : 2); };
  if (size.size() != 2 || std::ssize(indices) != (has_offsets ? 2 : 1) ||
      !std::ranges::all_of(indices, has_rank) ||
      (layout == sparse_coo && indices[0].size(0) != 2)) {
    detail::fail<ShapeError>("the index arrays are not those of a {} matrix of size {}.", layout,
                             size);
  }
  if (indices[0].device() != indices.back().device()) {
    detail::fail<DeviceError>("the index arrays are on {} and on {}. Move them with to().",
                              indices[0].device(), indices.back().device());
  }
  const Array& first = strided_values(indices[0]);
  if (layout == sparse_semi_structured) return {pattern_from_positions(first, size), {}};
  const detail::Form form =
      detail::requested_form(layout == sparse_coo ? sparse_csr : layout, size, blocksize);
  return has_offsets ? place_compressed(first, strided_values(indices[1]), form)
                     : place_coordinates(first, form);
}

}  // namespace

void bind_listing(Binder& b) {
  b.internal("_list_entries", [](const std::string& caller, const Tensors& indices, Layout layout,
                                 const Shape& size, MaybeShape blocksize) {
    const detail::ErrorScope scope(caller);
    return members_of(checked_placement(indices, layout, size, blocksize));
  });
  b.internal("_list_stored", [](X matrix) {
    return members_of({detail::sparse_pattern(matrix), {}});
  });
  // A dict that lives as long as the pattern, and so must not hold it.
  b.internal("_notes_on_pattern", [](X matrix) {
    return *detail::sparse_pattern(matrix).plan(0, [] { return shared_reference(py::dict()); });
  });
}

}  // namespace sievegrad::python
