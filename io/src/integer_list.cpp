#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/matrix.h>
#include <sievegrad/ops/creation.h>

#include "cell_splitter.h"

namespace sievegrad::io {
namespace {

using namespace detail;

/// Any other word could be a value that is missing or mistyped.
bool is_column_name(std::string_view cell) {
  const std::string name = lower_case(cell);
  for (const std::string_view word : words_of(name, "_-. ")) {
    for (const char* known : {"label", "labels", "class", "category", "target", "node", "nodes",
                              "id", "idx", "index", "x", "y", "v1"}) {
      if (word == known) return !starts_as_number(name);
    }
  }
  return false;
}

}  // namespace

Tensor read_integers(const std::filesystem::path& path) {
  const ErrorScope scope("read_integers");
  LineReader lines(path, "text");
  CellSplitter splitter(true);
  std::vector<Int> numbers;
  bool has_header = false;
  bool has_row_numbers = false;
  Int first_row = 0;
  while (lines.next()) {
    const Cells& cells = splitter.split(lines);
    if (cells.empty()) {
      // This is how pandas writes a missing value in a table of one column.
      if (lines.fields()[0] != "\"\"") continue;
      lines.refuse("the number is missing. Fill it in");
    }
    if (numbers.empty() && !has_header) {
      has_row_numbers = cells.size() == 2 && names_row_numbers(cells[0]);
      has_header = has_row_numbers || (cells.size() == 1 && is_column_name(cells[0]));
      if (has_header) continue;
    }
    if (cells.size() != (has_row_numbers ? 2 : 1)) {
      lines.refuse(fmt::format(
          "there are {} fields in {}. Keep one column, of whole numbers without separators, "
          "and start a title with '# '",
          cells.size(), in_quotes(lines.line())));
    }
    if (has_row_numbers) {
      const Int row = lines.whole_number(cells[0]);
      if (numbers.empty()) first_row = row == 1 ? 1 : 0;
      if (row != first_row + std::ssize(numbers)) {
        lines.refuse(fmt::format(
            "the row is numbered {}, where {} is due. Put the rows in the order that they are "
            "meant to have, and leave their numbers out",
            row, first_row + std::ssize(numbers)));
      }
    }
    numbers.push_back(lines.whole_number(cells.back()));
  }
  if (has_header && numbers.empty()) lines.refuse("the file has a header, but lists no numbers");
  return tensor(numbers);
}

}  // namespace sievegrad::io
