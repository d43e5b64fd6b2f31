#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/placement.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>

namespace sievegrad::detail {

using namespace compute;
using enum IndexMap::Sources;

Array keys_in(const Form& form, const Pattern& pattern) {
  if (!same_cells(form, pattern.form())) return locate(coordinates(pattern), form).keys;
  return form.by_column() == pattern.by_column() ? keys(pattern) : keys_of(cells(pattern), form);
}

Pattern expanded(const Pattern& pattern, const Shape& shape) {
  if (pattern.shape() == shape) return pattern;
  const Form form = pattern.form().with_shape(shape);
  check_form(form);
  const Coordinates at = broadcast(coordinates(pattern), pattern.shape(), shape);
  return pattern_from_keys(distinct(locate(at, form).keys), form);
}

Pattern pattern_union(const Pattern& a, const Pattern& b) {
  if (a == b || differ_by_groups_alone(a, b)) return a;
  // Two ascending runs are merged, which costs less than sorting them.
  const Array merged = distinct(concat({keys(a), sort(keys_in(a.form(), b)).keys}, 0));
  return length_if_known(merged) == a.stored() ? a : pattern_from_keys(merged, a.form());
}

Pattern pattern_intersection(const Pattern& a, const Pattern& b) {
  if (a == b || differ_by_groups_alone(a, b)) return a;
  const Array shared = nonzero(compare(CompareOp::LessEqual, 0, cells_in(b, a).sources()));
  return shared.size(0) == a.stored() ? a : pattern_from_keys(gather(keys(a), shared), a.form());
}

IndexMap cells_in(const Pattern& source, const Pattern& target) {
  return {find_keys(keys(source), keys_in(source.form(), target)), source.stored(), Distinct};
}

IndexMap entries_in(const Pattern& source, const Pattern& target) {
  const Shape& shape = source.shape();
  Coordinates at = coordinates(target);
  at.along.erase(at.along.begin(), at.along.end() - shape.size());
  for (Int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) at.along[d] = constant_like(at.along[d], 0);
  }
  const Array found = locate(at, source.form()).slots_among(keys(source));
  return {found, source.entries(), shape == target.shape() ? Distinct : MayRepeat};
}

const IndexMap& cells_in_grid(const Pattern& pattern) {
  return pattern.plan(0, [&] {
    const Shape grid = pattern.form().grid();
    const Array positions = pattern.by_column() ? ravel(cells(pattern), grid) : keys(pattern);
    return IndexMap(positions, checked_numel(grid), Distinct);
  });
}

const IndexMap& elements_in(const Shape& shape, const Pattern& pattern) {
  const Shape sizes = padded(shape, pattern.shape().size());
  return pattern.plan(broadcast_variant(sizes), [&] {
    return IndexMap(ravel(coordinates(pattern), sizes), checked_numel(sizes),
                    sizes == pattern.shape() ? Distinct : MayRepeat);
  });
}

}  // namespace sievegrad::detail
