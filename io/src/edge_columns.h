#pragma once

#include <sievegrad/io/matrix.h>

#include "cell_splitter.h"

namespace sievegrad::detail {

/// Which cells of an edge list's lines hold what.
struct EdgeColumns {
  std::array<std::size_t, 2> ends{0, 1};  ///< The source and the target.
  std::optional<std::size_t> weight{};
  /// Columns that could hold the weights, where none is known to.
  std::vector<std::size_t> unexplained{};
  /// Of all the columns. Empty if nothing names them.
  std::vector<std::string> names{};
};

/// Picks the columns by their names and the options, and refuses if that leaves a doubt.
EdgeColumns columns_named(const Lines& lines, const Cells& names,
                          const io::EdgeListOptions& options);

/// Whether one of the names reads as a source, and one as a target.
bool names_both_ends(const Cells& names);

}  // namespace sievegrad::detail
