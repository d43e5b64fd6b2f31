#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/relations.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

Array keys_in(Layout layout, const Pattern& pattern) {
  return keys_of(coordinates(pattern), pattern.shape(), layout);
}

Pattern like(const Pattern& model, const Array& keys, Layout layout) {
  return pattern_from_keys(keys, model.shape(), layout, model.structure().shown_index_dtype);
}

}  // namespace

Pattern relaid(const Pattern& pattern, Layout layout) {
  if (pattern.layout() == layout) return pattern;
  return like(pattern, sort(keys_in(layout, pattern)).keys, layout);
}

Pattern pattern_union(const Pattern& a, const Pattern& b) {
  if (a == b) return a;
  const Array merged = distinct(concat({keys(a), keys_in(a.layout(), b)}, 0));
  return merged.size(0) == a.stored() ? a : like(a, merged, a.layout());
}

Pattern pattern_intersection(const Pattern& a, const Pattern& b) {
  if (a == b) return a;
  const Array shared = nonzero(compare(CompareOp::LessEqual, 0, entries_in(b, a).sources()));
  return shared.size(0) == a.stored() ? a : like(a, gather(keys(a), shared), a.layout());
}

IndexMap entries_in(const Pattern& source, const Pattern& target) {
  return {find_keys(keys(source), keys_in(source.layout(), target)), source.stored(),
          IndexMap::Sources::Distinct};
}

IndexMap elements_in(const Shape& shape, const Pattern& pattern) {
  Coordinates at = coordinates(pattern);
  if (shape[0] == 1) at.rows = constant_like(at.rows, 0);
  if (shape[1] == 1) at.columns = constant_like(at.columns, 0);
  return {keys_of(at, shape, sparse_csr), shape[0] * shape[1],
          shape == pattern.shape() ? IndexMap::Sources::Distinct : IndexMap::Sources::MayRepeat};
}

}  // namespace sievegrad::detail
