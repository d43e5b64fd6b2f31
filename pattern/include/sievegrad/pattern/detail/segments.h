#pragma once

#include <sievegrad/core/detail/index_map.h>

namespace sievegrad::detail {

/// An IndexMap turned around: source s feeds the targets order[offsets[s]] up to
/// order[offsets[s + 1]]. With it each sum pulls its own terms, and needs no atomics.
struct Segments {
  Array offsets;
  Array order;
};

const Segments& segments(const IndexMap& map);

/// A map without the sources that it never reads, so that summing along it costs its own length.
struct UsedSources {
  Array sources;  ///< Ascending. The first is -1 if some target has no source.
  IndexMap map;   ///< For each target, the position of its source in that list.
};

const UsedSources& used_sources(const IndexMap& map);

/// The same without a count: a segment for each target, empty but for the first of each source.
struct PaddedSegments {
  Segments segments;
  Array sources;  ///< Of each segment, or -1.
};

const PaddedSegments& padded_segments(const IndexMap& map);

}  // namespace sievegrad::detail
