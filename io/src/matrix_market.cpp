#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/matrix.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

#include <cctype>

#include "line_reader.h"

namespace sievegrad::io {
namespace {

using namespace detail;

struct Header {
  bool is_array = false;
  std::string field{};
  Int mirror = 0;  ///< The factor from an entry to its mirror image, or 0 if it has none.
  Int rows = 0;
  Int columns = 0;
  Int listed = 0;
};

std::string lower_case(std::string_view word) {
  std::string text(word);
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

Header read_banner(LineReader& lines) {
  const auto word = [&](std::size_t i) {
    return i < lines.fields().size() ? lower_case(lines.fields()[i]) : "";
  };
  if (!lines.next() || (word(0) != "%%matrixmarket" && word(0) != "%matrixmarket")) {
    lines.refuse(
        "a Matrix Market file starts with a line such as '%%MatrixMarket matrix coordinate real "
        "general'");
  }
  if (word(3) == "complex") {
    lines.refuse("complex matrices are not supported. Save the real and imaginary parts apart");
  }
  const auto one_of = [&](std::size_t i, std::initializer_list<std::string_view> words,
                          std::string_view expected) {
    if (std::ranges::count(words, word(i)) == 0) {
      lines.refuse(fmt::format("word {} of the banner is {}, not {}", i + 1,
                               detail::quoted(word(i)), expected));
    }
    return word(i);
  };
  one_of(1, {"matrix"}, "matrix");
  Header header{one_of(2, {"coordinate", "array"}, "coordinate or array") == "array"};
  header.field = header.is_array ? one_of(3, {"real", "double", "integer"}, "real or integer")
                                 : one_of(3, {"real", "double", "integer", "pattern"},
                                          "real, integer or pattern");
  const std::string symmetry = one_of(4, {"general", "symmetric", "hermitian", "skew-symmetric"},
                                      "general, symmetric or skew-symmetric");
  header.mirror = symmetry == "general" ? 0 : symmetry == "skew-symmetric" ? -1 : 1;
  return header;
}

void expect_fields(const LineReader& lines, std::size_t count, std::string_view what) {
  if (lines.fields().size() != count) {
    lines.refuse(fmt::format("expected {}, between spaces, but found {} field{}", what,
                             lines.fields().size(), lines.fields().size() == 1 ? "" : "s"));
  }
}

Header read_header(LineReader& lines) {
  Header header = read_banner(lines);
  if (!lines.next_without('%')) lines.refuse("the file ends before the line with its sizes");
  expect_fields(lines, header.is_array ? 2 : 3,
                header.is_array ? "rows and columns" : "rows, columns and the count of entries");
  header.rows = lines.whole_number(0);
  header.columns = lines.whole_number(1);
  header.listed = header.is_array ? 0 : lines.whole_number(2);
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
  return header;
}

/// Grows as entries arrive, so that a header alone cannot make it large.
template <class T>
class Body {
 public:
  Body(LineReader& lines, const Header& header) : lines_(lines), header_(header) {
    for (Int entry = 0; entry < header.listed; ++entry) {
      if (!lines.next_without('%')) {
        lines.refuse(fmt::format("the file ends after {} of its {} entries", entry, header.listed));
      }
      header.is_array ? read_element() : read_entry();
    }
    if (lines.next_without('%')) {
      lines.refuse(
          fmt::format("there are more than the {} entries that the sizes declare", header.listed));
    }
  }

  Tensor matrix() const {
    const Shape shape{header_.rows, header_.columns};
    if (header_.is_array && header_.mirror == 0) {
      return reshape(tensor(values_), {shape[1], shape[0]}).t().contiguous();
    }
    const Tensor listed =
        sparse_coo_tensor(stack({tensor(rows_), tensor(columns_)}), tensor(values_), shape);
    return header_.is_array ? listed.to_dense() : listed;
  }

 private:
  T number(std::size_t field) const {
    if constexpr (std::is_integral_v<T>) {
      return lines_.whole_number(field);
    } else {
      return lines_.real_number(field);
    }
  }

  /// Arrays go column by column, and symmetric ones list the lower triangle.
  void read_element() {
    expect_fields(lines_, 1, "one value");
    if (header_.mirror == 0) return values_.push_back(number(0));
    const Int row = column_ + below_ + (header_.mirror < 0 ? 1 : 0);
    add(row, column_, number(0));
    below_ = row + 1 < header_.rows ? below_ + 1 : 0;
    if (below_ == 0) ++column_;
  }

  void read_entry() {
    const bool is_pattern = header_.field == "pattern";
    expect_fields(lines_, is_pattern ? 2 : 3,
                  is_pattern ? "a row and a column" : "a row, a column and a value");
    const auto position = [&](std::size_t field, std::string_view what, Int size) {
      const Int given = lines_.whole_number(field);
      if (given < 1 || given > size) {
        lines_.refuse(fmt::format("the {} is {}, but must be from 1 to {}", what, given, size));
      }
      return given - 1;
    };
    const Int row = position(0, "row", header_.rows);
    const Int column = position(1, "column", header_.columns);
    const T value = is_pattern ? 1 : number(2);
    if (header_.mirror < 0 && row == column && value != 0) {
      lines_.refuse("a skew-symmetric matrix has only zeros on its diagonal");
    }
    if (header_.mirror != 0 && row != column) {
      seen_triangle_[row < column ? 1 : 0] = true;
      if (seen_triangle_[0] && seen_triangle_[1]) {
        lines_.refuse(
            "a symmetric file lists one triangle, but this lists both. Declare it general");
      }
    }
    add(row, column, value);
  }

  void add(Int row, Int column, T value) {
    rows_.push_back(row);
    columns_.push_back(column);
    values_.push_back(value);
    if (header_.mirror == 0 || row == column) return;
    if (std::is_integral_v<T> && header_.mirror < 0 && value == std::numeric_limits<T>::lowest()) {
      lines_.refuse("the value's negative does not fit 64 bits");
    }
    rows_.push_back(column);
    columns_.push_back(row);
    values_.push_back(header_.mirror < 0 ? -value : value);
  }

  LineReader& lines_;
  const Header& header_;
  std::vector<Int> rows_;
  std::vector<Int> columns_;
  std::vector<T> values_;
  Int column_ = 0;
  Int below_ = 0;
  std::array<bool, 2> seen_triangle_{};
};

}  // namespace

Tensor read_matrix(const std::filesystem::path& path, const ReadOptions& options) {
  const ErrorScope scope("read_matrix");
  LineReader lines(path, "Matrix Market");
  const Header header = read_header(lines);
  Tensor matrix = header.field == "integer" ? Body<Int>(lines, header).matrix()
                                            : Body<double>(lines, header).matrix();
  matrix = matrix.to(options.dtype.value_or(matrix.dtype()));
  const Layout layout = options.layout.value_or(matrix.layout());
  return layout == strided ? matrix.to_dense() : matrix.to_sparse(layout, {options.blocksize});
}

}  // namespace sievegrad::io
