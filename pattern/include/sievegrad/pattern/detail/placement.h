#pragma once

// From points in any order to a canonical pattern, and the way that their values go.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/pattern/detail/coordinates.h>

namespace sievegrad::detail {

struct Placement {
  Pattern pattern;
  /// The slot of the values that each point adds to. Undefined if they fill the slots in order.
  IndexMap destinations;
};

/// Points seen from a form. They may leave out trailing dense dimensions, and then stand for whole
/// slices.
struct Located {
  /// Each point's slot among those of the cells with the ascending keys `stored`, or -1.
  Array slots_among(const Array& stored) const;

  Array keys;
  Array within;  ///< Each point's slot in its cell. Undefined if a cell has just one.
  Int slots_per_cell = 1;
};
Located locate(const Coordinates& at, const Form& form);

/// The pattern of the cells with these keys. A slot is a cell. The meta device knows their count
/// only if `kind` says that they are distinct.
Placement place_cells(const Array& keys, const Form& form,
                      IndexMap::Sources kind = IndexMap::Sources::MayRepeat);

/// The smallest pattern that holds the points. `kind` says whether two may be the same.
Placement place(const Coordinates& at, const Form& form, IndexMap::Sources kind);

}  // namespace sievegrad::detail
