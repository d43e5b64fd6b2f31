#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/segments.h>

namespace sievegrad::detail {

const Segments& segments(const IndexMap& map) {
  return map.plans().get<Segments>(0, [&] {
    const compute::Sorted sorted = compute::sort(compute::cast(map.sources(), int64));
    const Array sources = compute::iota(map.source_count() + 1, map.sources().device());
    return Segments{compute::lower_bound(sorted.keys, sources), sorted.order};
  });
}

}  // namespace sievegrad::detail
