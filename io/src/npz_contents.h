#pragma once

#include "zip_archive.h"

namespace sievegrad::detail {

/// A plain array in an `.npz`, or a sparse matrix whose parts are members with one prefix.
struct NpzItem {
  std::string name;  ///< As users give it: "adj". SciPy's own matrix has the empty name.
  bool is_sparse = false;
  /// An array's member, or what comes before "data.npy" in a matrix's: "adj_".
  std::string member;
};

/// The item of that name. Without a name, the archive must hold just one.
NpzItem pick_npz_item(const ZipReader& zip, const std::optional<std::string>& name);

}  // namespace sievegrad::detail
