#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/matrix.h>
#include <sievegrad/ops/creation.h>

#include "line_reader.h"

namespace sievegrad {

Tensor io::read_integers(const std::filesystem::path& path) {
  const detail::ErrorScope scope("read_integers");
  detail::LineReader lines(path, "text");
  std::vector<std::int64_t> numbers;
  while (lines.next()) {
    // Only with a space after it, since a spreadsheet writes #N/A for a failed cell.
    if (lines.fields()[0] == "#") continue;
    if (lines.fields().size() > 1) {
      lines.refuse(
          fmt::format("there are {} fields. Write one number a line", lines.fields().size()));
    }
    numbers.push_back(lines.whole_number(lines.fields()[0]));
  }
  return tensor(numbers);
}

}  // namespace sievegrad
