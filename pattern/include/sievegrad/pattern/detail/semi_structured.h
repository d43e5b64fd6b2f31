#pragma once

// 2:4 patterns. Only these functions make one: a pattern that is built from keys or rows in a 2:4
// form is CSR, or CSC if the form is transposed.

#include <sievegrad/core/detail/pattern.h>

namespace sievegrad::detail {

/// Of the positions of a matrix that is not transposed.
Shape packed_shape(Int rows, Int columns);

/// Refuses a shape that is not that of a matrix with whole groups.
void check_semi_structured_shape(const Shape& shape);
/// The same, and a user's choices that 2:4 does not leave open.
void check_semi_structured_request(const Shape& shape, double density,
                                   const std::optional<Shape>& blocksize);

// Scores are NaN, which is the largest, or at least 0, in a signed dtype.
/// The two largest of each group. Ties go to the earlier column.
Pattern largest_in_groups(const Array& scores);
/// The largest sum in each 4 x 4 tile that has two entries in every row and every column.
Pattern largest_in_tiles(const Array& scores);

/// The pattern that holds every true one of the `flags`, and fills up groups, empty pairs first.
/// It refuses a group with more than two, which `what` names.
Pattern covering_groups(const Array& flags, std::string_view what);

/// A private, checked copy of packed positions from outside. Those of a transpose are transposed.
Pattern pattern_from_positions(const Array& positions, const Shape& shape);
/// Keeps packed positions that are known to be right.
Pattern pattern_on_positions(const Array& positions, const Form& form);

Array semi_structured_keys(const Pattern& pattern);

// These return any other layout as it is, and keep their result with the pattern.
/// The same entries in the same order, as CSR or CSC.
Pattern without_groups(const Pattern& pattern);
/// The same entries as CSR: the form in which 2:4 enters a merge.
Pattern mergeable(const Pattern& pattern);

/// Whether one of the two is 2:4, and the other is its `without_groups`.
bool differ_by_groups_alone(const Pattern& a, const Pattern& b);

}  // namespace sievegrad::detail
