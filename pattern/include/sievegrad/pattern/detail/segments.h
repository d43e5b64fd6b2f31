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

}  // namespace sievegrad::detail
