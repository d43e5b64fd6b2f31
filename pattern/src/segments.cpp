#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/segments.h>

namespace sievegrad::detail {

const Segments& segments(const IndexMap& map) {
  return map.plans().get<Segments>(0, [&] {
    const compute::Sorted sorted = compute::sort(compute::cast(map.sources(), int64));
    const Array sources = compute::iota(map.source_count() + 1, map.sources().device());
    return Segments{compute::lower_bound(sorted.keys, sources), sorted.order};
  });
}

const UsedSources& used_sources(const IndexMap& map) {
  return map.plans().get<UsedSources>(0, [&] {
    const Array all = compute::cast(map.sources(), int64);
    const compute::Sorted sorted = compute::sort(all);
    const Array firsts = compute::nonzero(run_starts(sorted.keys));
    const Array sources = compute::gather(sorted.keys, firsts);
    const IndexMap used(compute::lower_bound(sources, all), sources.size(0),
                        IndexMap::Sources::MayRepeat);
    // Summing along the new map would otherwise sort again.
    used.plans().get<Segments>(0, [&] {
      return Segments{appended(firsts, all.size(0)), sorted.order};
    });
    return UsedSources{sources, used};
  });
}

const PaddedSegments& padded_segments(const IndexMap& map) {
  return map.plans().get<PaddedSegments>(0, [&] {
    const auto [keys, order] = compute::sort(compute::cast(map.sources(), int64));
    const Array is_first = run_starts(keys);
    const Array run_ends = compute::lower_bound(keys, compute::binary(BinaryOp::Add, keys, 1));
    const Array starts =
        compute::where(is_first, compute::iota(keys.size(0), keys.device()), run_ends);
    return PaddedSegments{{appended(starts, keys.size(0)), order},
                          compute::where(is_first, keys, -1)};
  });
}

}  // namespace sievegrad::detail
