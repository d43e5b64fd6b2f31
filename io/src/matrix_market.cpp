#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/creation.h>

#include <charconv>
#include <span>

#include "cpu/parallel.h"
#include "entry_list.h"
#include "formats.h"
#include "line_reader.h"

namespace sievegrad::detail {
namespace {

struct MarketHeader {
  bool is_array = false;
  std::string field{};
  Int mirror = 0;  ///< The factor from an entry to its mirror image, or 0 if it has none.
  Int rows = 0;
  Int columns = 0;
  Int listed = 0;
};

MarketHeader read_banner(LineReader& lines) {
  const auto word = [&](std::size_t i) {
    return i < lines.fields().size() ? lower_case(lines.fields()[i]) : "";
  };
  if (!lines.next() || (word(0) != "%%matrixmarket" && word(0) != "%matrixmarket")) {
    lines.refuse(fmt::format(
        "a Matrix Market file starts with a line such as '%%MatrixMarket matrix coordinate real "
        "general', and not {}. If this is an edge list or a LIBSVM file, give the format edges or "
        "libsvm with format= or --format",
        in_quotes(lines.line())));
  }
  if (word(3) == "complex") {
    lines.refuse("complex matrices are not supported. Save the real and imaginary parts apart");
  }
  const auto one_of = [&](std::size_t i, std::initializer_list<std::string_view> words,
                          std::string_view expected) {
    if (std::ranges::count(words, word(i)) == 0) {
      lines.refuse(
          fmt::format("word {} of the banner is {}, not {}", i + 1, in_quotes(word(i)), expected));
    }
    return word(i);
  };
  one_of(1, {"matrix"}, "matrix");
  MarketHeader header{one_of(2, {"coordinate", "array"}, "coordinate or array") == "array"};
  // Beyond the standard's fields, SciPy writes unsigned-integer, and other programs C's names.
  const std::string field = word(3);
  header.field = field == "unsigned-integer" || field == "int" ? "integer"
                 : field == "float" || field == "double"       ? "real"
                 : header.is_array
                     ? one_of(3, {"real", "integer"}, "real or integer")
                     : one_of(3, {"real", "integer", "pattern"}, "real, integer or pattern");
  const std::string symmetry = one_of(4, {"general", "symmetric", "hermitian", "skew-symmetric"},
                                      "general, symmetric or skew-symmetric");
  header.mirror = symmetry == "general" ? 0 : symmetry == "skew-symmetric" ? -1 : 1;
  return header;
}

void expect_fields(const Lines& lines, std::size_t count, std::string_view what) {
  if (lines.fields().size() != count) {
    lines.refuse(fmt::format("expected {}, between spaces, but found {} field{} in {}", what,
                             lines.fields().size(), lines.fields().size() == 1 ? "" : "s",
                             in_quotes(lines.line())));
  }
}

MarketHeader read_market_header(LineReader& lines) {
  MarketHeader header = read_banner(lines);
  if (!lines.next_without('%')) lines.refuse("the file ends before the line with its sizes");
  expect_fields(lines, header.is_array ? 2 : 3,
                header.is_array ? "rows and columns" : "rows, columns and the count of entries");
  header.rows = lines.whole_number(lines.fields()[0]);
  header.columns = lines.whole_number(lines.fields()[1]);
  header.listed = header.is_array ? 0 : lines.whole_number(lines.fields()[2]);
  Int elements = 0;
  if (std::min({header.rows, header.columns, header.listed}) < 0 ||
      __builtin_mul_overflow(header.rows, header.columns, &elements)) {
    lines.refuse("the sizes must be at least 0, and rows x columns below 2^63");
  }
  if (header.mirror != 0 && header.rows != header.columns) {
    lines.refuse(
        fmt::format("a symmetric matrix is square, not {} x {}", header.rows, header.columns));
  }
  if (header.is_array) {
    header.listed = header.mirror == 0
                        ? elements
                        : (elements - header.rows) / 2 + (header.mirror > 0 ? header.rows : 0);
  }
  const Int shortest_line = header.is_array ? 2 : header.field == "pattern" ? 4 : 6;
  if (header.listed > lines.source().capacity() / shortest_line) {
    lines.refuse(
        fmt::format("the file is too short for the {} entries that it declares, so it "
                    "may be cut off",
                    header.listed));
  }
  lines.source().check_limits(header.listed * shortest_line);
  check_result_fits(header.listed, 8);
  return header;
}

template <class T>
T market_value(const Lines& lines, const MarketHeader& header, std::string_view text) {
  if constexpr (std::is_integral_v<T>) {
    const Int value = lines.integer_value(text);
    if (header.mirror < 0 && value == INT64_MIN) {
      lines.refuse("the value's negative does not fit 64 bits");
    }
    return value;
  } else {
    return lines.real_number(text);
  }
}

[[noreturn]] void refuse_count(const Lines& lines, const MarketHeader& header, Int found) {
  lines.refuse(found < header.listed
                   ? fmt::format("the file ends after {} of its {} entries", found, header.listed)
                   : fmt::format("there are more than the {} entries that the sizes declare",
                                 header.listed));
}

/// Arrays go column by column, and symmetric ones list the lower triangle.
template <class T>
Tensor read_market_array(LineReader& lines, const MarketHeader& header) {
  const Tensor columns = empty({header.columns, header.rows}, {dtype_of<T>});
  T* elements = columns.data<T>();
  Int found = 0;
  for (Int column = 0; header.rows > 0 && column < header.columns; ++column) {
    if (header.mirror < 0) elements[column * header.rows + column] = 0;
    const Int first = header.mirror == 0 ? 0 : column + (header.mirror < 0 ? 1 : 0);
    for (Int row = first; row < header.rows; ++row, ++found) {
      if (!lines.next_without('%')) refuse_count(lines, header, found);
      expect_fields(lines, 1, "one value");
      const T value = market_value<T>(lines, header, lines.fields()[0]);
      elements[column * header.rows + row] = value;
      if (header.mirror != 0) {
        elements[row * header.rows + column] = header.mirror < 0 ? -value : value;
      }
    }
  }
  if (lines.next_without('%')) refuse_count(lines, header, found);
  return columns.t().contiguous();
}

/// What the lines so far have held.
struct Tally {
  Int entries = 0;
  bool has_lower = false;
  bool has_upper = false;

  Tally operator+(const Tally& other) const {
    return {entries + other.entries, has_lower || other.has_lower, has_upper || other.has_upper};
  }
};

/// A run of lines of coordinates, which can be read apart from the others.
template <class T>
class Piece {
 public:
  /// Counted from 1.
  struct Point {
    Int row = 0;
    Int column = 0;
    T value = 1;
  };

  /// Refuses what cannot follow lines that held `before`.
  void read(Lines& lines, const MarketHeader& header, Tally before) {
    const bool is_pattern = header.field == "pattern";
    const Int first_line = lines.number();
    entries.clear();
    tally = before;
    for (Point at; take_usual(lines, is_pattern, at) || take_any(lines, header, at);) {
      if (tally.entries++ == header.listed) refuse_count(lines, header, tally.entries);
      if (at.row < 1 || at.row > header.rows) refuse_position(lines, "row", at.row, header.rows);
      if (at.column < 1 || at.column > header.columns) {
        refuse_position(lines, "column", at.column, header.columns);
      }
      if (header.mirror != 0) check_triangle(lines, header, at);
      entries.push_back(at);
    }
    line_count = lines.number() - first_line;
  }

  std::string_view text;
  std::vector<Point> entries;
  Tally tally;
  Int line_count = 0;
  bool failed = false;

 private:
  /// A line of plain numbers, in one pass, which halves the time. False for any other.
  static bool take_usual(Lines& lines, bool is_pattern, Point& point) {
    const char* at = lines.rest().data();
    const char* end = at + lines.rest().size();
    const auto skip_spaces = [&] {
      const char* from = at;
      while (at != end && (*at == ' ' || *at == '\t')) ++at;
      return at != from;
    };
    const auto take = [&](auto& number) {
      const auto parsed = std::from_chars(at, end, number);
      at = parsed.ptr;
      return parsed.ec == std::errc();
    };
    const auto take_position = [&](Int& position) {
      const char* first = at;
      const char* last = at + std::min<Int>(end - at, std::numeric_limits<Int>::digits10);
      Int number = 0;
      for (; at != last && *at >= '0' && *at <= '9'; ++at) number = 10 * number + (*at - '0');
      position = number;
      return at != first;
    };
    skip_spaces();
    if (!take_position(point.row) || !skip_spaces() || !take_position(point.column)) return false;
    if (!is_pattern && (!skip_spaces() || !take(point.value))) return false;
    skip_spaces();
    if (at != end && *at == '\r') ++at;
    if (at == end || *at != '\n' || point.value == std::numeric_limits<T>::lowest()) return false;
    lines.pass(at + 1 - lines.rest().data(), 1);
    return true;
  }

  static bool take_any(Lines& lines, const MarketHeader& header, Point& point) {
    if (!lines.next_without('%')) return false;
    const bool is_pattern = header.field == "pattern";
    expect_fields(lines, is_pattern ? 2 : 3,
                  is_pattern ? "a row and a column" : "a row, a column and a value");
    point.row = lines.whole_number(lines.fields()[0]);
    point.column = lines.whole_number(lines.fields()[1]);
    if (!is_pattern) point.value = market_value<T>(lines, header, lines.fields()[2]);
    return true;
  }

  [[noreturn]] static void refuse_position(const Lines& lines, std::string_view what, Int given,
                                           Int size) {
    lines.refuse(fmt::format(
        "the {} is {}, but must be from 1 to {}{}", what, given, size,
        given == 0 ? ". If the file counts from 0, add 1 to every row and column" : ""));
  }

  void check_triangle(const Lines& lines, const MarketHeader& header, const Point& at) {
    if (header.mirror < 0 && at.row == at.column && at.value != 0) {
      lines.refuse("a skew-symmetric matrix has only zeros on its diagonal");
    }
    tally.has_lower |= at.row > at.column;
    tally.has_upper |= at.row < at.column;
    if (tally.has_lower && tally.has_upper) {
      lines.refuse(fmt::format(
          "a symmetric file lists one triangle, but with ({}, {}) this lists both. If it lists "
          "every entry and its mirror image, declare it general. If it lists each pair once, move "
          "them all below the diagonal{}",
          at.row, at.column, header.mirror < 0 ? ", and negate those that move" : ""));
    }
  }
};

/// Threads read pieces of each block. A piece with a fault is read again once its place in the file
/// is known, so that the error names the first wrong line.
template <class T>
Tensor read_market_coordinates(LineReader& lines, const MarketHeader& header, Layout wanted) {
  constexpr std::size_t piece_bytes = 1 << 16;
  const bool transposed = wanted == sparse_csc || wanted == sparse_bsc;
  EntryList<T> list(transposed ? header.columns : header.rows,
                    transposed ? header.rows : header.columns,
                    header.listed * (header.mirror == 0 ? 1 : 2));
  std::vector<Piece<T>> pieces;
  Tally total;
  while (lines.has_more()) {
    Int count = 0;
    for (std::string_view rest = lines.rest(); !rest.empty(); ++count) {
      if (count == std::ssize(pieces)) pieces.emplace_back();
      pieces[count].text = rest.substr(0, std::min(rest.find('\n', piece_bytes), rest.size()) + 1);
      rest.remove_prefix(pieces[count].text.size());
    }
    tuned::parallel_for(get_num_threads(), count, [&](Int task, int) {
      Piece<T> piece = std::move(pieces[task]);  // Neighbours share cache lines.
      try {
        Lines own(piece.text, {}, 1);
        piece.read(own, header, {});
      } catch (const IoError&) {
        piece.failed = true;
      }
      pieces[task] = std::move(piece);
    });
    for (Piece<T>& piece : std::span(pieces).first(count)) {
      const Tally next = total + piece.tally;
      if (piece.failed || next.entries > header.listed || (next.has_lower && next.has_upper)) {
        Lines own(piece.text, lines.source().name(), lines.number());
        piece.read(own, header, total);
      }
      for (auto [row, column, value] : piece.entries) {
        if (transposed) std::swap(row, column);
        list.add(row - 1, column - 1, value);
        if (header.mirror != 0 && row != column)
          list.add(column - 1, row - 1, header.mirror < 0 ? -value : value);
      }
      total = next;
      lines.pass(piece.text.size(), piece.line_count);
    }
  }
  if (total.entries < header.listed) refuse_count(lines, header, total.entries);
  Tensor matrix = blaming_file(lines.source().name(), [&] { return std::move(list).assemble(); });
  if (transposed) matrix = matrix.t();
  return wanted == sparse_coo ? matrix.to_sparse_coo() : matrix;
}

}  // namespace

Tensor read_matrix_market(const std::filesystem::path& path, Layout wanted) {
  LineReader lines(path, "Matrix Market");
  const MarketHeader header = read_market_header(lines);
  const bool is_whole = header.field == "integer";
  if (header.is_array) {
    return (is_whole ? read_market_array<Int> : read_market_array<double>)(lines, header);
  }
  return (is_whole ? read_market_coordinates<Int> : read_market_coordinates<double>)(lines, header,
                                                                                     wanted);
}

}  // namespace sievegrad::detail
