#pragma once

// Index arrays as users give and get them. Those that they give are checked here.

#include <sievegrad/kernels/detail/families/checks.h>
#include <sievegrad/pattern/detail/placement.h>

#include <atomic>
#include <optional>
#include <string_view>
#include <vector>

namespace sievegrad::detail {

/// Off for callers who vouch for the indices that they give to the sparse constructors.
std::atomic<bool>& checks_invariants();
/// If it is set, it takes the place of that setting on this thread.
std::optional<bool>& thread_checks_invariants();

/// While it lives, this thread checks indices whatever that setting: nobody vouches for stored
/// ones.
class InsistOnChecks {
 public:
  InsistOnChecks();
  InsistOnChecks(const InsistOnChecks&) = delete;
  InsistOnChecks& operator=(const InsistOnChecks&) = delete;
  ~InsistOnChecks();
};

/// A private int64 copy of int32 or int64 indices. `what` names them in the error.
Array copy_indices(const Array& indices, std::string_view what);

/// Refuses an index outside [0, size), naming the first.
void check_index_range(const Array& indices, Int size, std::string_view what);

/// That check, for a device that defers it. `what` is a literal.
RangeCheck index_check(Int size, std::string_view what);
/// `copy_indices` and `check_index_range` together. Such a device raises the error at its next
/// wait, and until then the copy has 0 in place of each bad index.
Array checked_indices(const Array& indices, Int size, std::string_view what);

/// The names of a compressed layout's two index arrays.
std::string_view offsets_name(const Form& form);
std::string_view indices_name(const Form& form);

struct IndexArray {
  std::string_view name;
  Array values;  ///< May be the pattern's own memory, in its own dtype.
};

/// As the layout's constructor takes them, with the items of a batch one after another.
std::vector<IndexArray> index_arrays(const Pattern& pattern);

/// What users get: a copy, so that a pattern cannot be damaged from outside.
Array shown_copy(const Array& indices, const Pattern& pattern);

/// Checks [dimensions, count] coordinates, sorts them and merges duplicates. Indices that
/// cannot be read are taken to hold none.
Placement place_coordinates(const Array& indices, const Form& form);

/// The same for compressed indices. `offsets` has the batch's dimensions, and counts from 0 in each
/// item. `indices` has them too, or is one vector for all the items.
Placement place_compressed(const Array& offsets, const Array& indices, const Form& form);

}  // namespace sievegrad::detail
