#pragma once

// Colourings of a Jacobian's or a Hessian's pattern. Columns of one colour are differentiated in
// one direction, and rows of one colour in one backward pass. Each entry is then read off a result,
// with no arithmetic (Gebremedhin, Manne and Pothen, "What color is your Jacobian?", 2005).

#include <sievegrad/core/detail/pooled_vector.h>
#include <sievegrad/core/detail/view.h>

#include <span>

namespace sievegrad::detail {

/// A pattern on the host, as compressed rows whose indices ascend.
struct SparseRows {
  Int columns = 0;
  PooledVector<Int> offsets{0};
  PooledVector<std::int32_t> indices{};

  Int rows() const { return std::ssize(offsets) - 1; }
  std::span<const std::int32_t> row(Int i) const {
    return {indices.data() + offsets[i], indices.data() + offsets[i + 1]};
  }
  bool operator==(const SparseRows&) const = default;
};

/// The entries of a square pattern whose mirror images are in it too.
SparseRows symmetric_part(const SparseRows& pattern);

struct Colours {
  PooledVector<std::int32_t> of{};  ///< For each row or column; -1 where it needs none.
  Int count = 0;
};

struct Colouring {
  enum class Kind : std::uint8_t {
    LongRowsApart,     ///< The entries of coloured rows come from those, and the rest by column.
    LongColumnsApart,  ///< The reverse.
    Symmetric,         ///< Columns alone, of which an entry takes its own or its mirror image's.
  };

  /// Where an entry is found: at `position` in the result for a colour of rows or of columns.
  struct Source {
    bool is_by_row;
    std::int32_t colour;
    Int position;
  };

  Source source_of(Int row, Int column) const {
    const std::int32_t colour = columns.of[column];
    if (kind == Kind::Symmetric) {
      return columns.of[row] < colour ? Source{false, columns.of[row], column}
                                      : Source{false, colour, row};
    }
    const bool is_by_row = kind == Kind::LongRowsApart ? rows.of[row] >= 0 : colour < 0;
    return is_by_row ? Source{true, rows.of[row], column} : Source{false, colour, row};
  }
  Int count() const { return columns.count + rows.count; }

  Kind kind = Kind::LongRowsApart;
  Colours columns{};
  Colours rows{};
};

/// Colours columns, rows, or the longest of one and the rest of the other, whichever takes fewest
/// colours. With `prefers_rows`, rows alone are coloured unless that takes over twice as many.
Colouring colour_jacobian(const SparseRows& pattern, bool prefers_rows = false);

/// For a symmetric pattern, in which a few full rows and columns take a few colours.
Colouring colour_hessian(const SparseRows& pattern);

}  // namespace sievegrad::detail
