// Three lines: "rows, columns, entries", the offsets of CSR, and its column indices.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/sparse.h>

#include "cell_splitter.h"
#include "formats.h"
#include "text_writer.h"

namespace sievegrad::detail {
namespace {

/// The next line's numbers, between spaces or commas.
std::vector<Int> read_smtx_line(LineReader& lines, Int count, std::string_view what) {
  if (!lines.next_before('#')) lines.refuse(fmt::format("the file ends before {}", what));
  std::vector<Int> numbers;
  for (const std::string_view text : words_of(lines.line(), " \t,")) {
    numbers.push_back(lines.whole_number(text));
  }
  if (std::ssize(numbers) != count) {
    lines.refuse(fmt::format("expected {} numbers, {}, but found {}", count, what, numbers.size()));
  }
  return numbers;
}

}  // namespace

Tensor read_smtx(const std::filesystem::path& path) {
  LineReader lines(path, "DLMC");
  const std::vector<Int> sizes = read_smtx_line(lines, 3, "the rows, columns and entries");
  if (Int elements = 0; std::ranges::min(sizes) < 0 || sizes[0] == INT64_MAX ||
                        __builtin_mul_overflow(sizes[0], sizes[1], &elements)) {
    lines.refuse("the sizes must be at least 0, and rows x columns below 2^63");
  }
  const std::vector<Int> offsets = read_smtx_line(lines, sizes[0] + 1, "the rows' offsets");
  if (offsets.front() != 0 || offsets.back() != sizes[2] || !std::ranges::is_sorted(offsets)) {
    lines.refuse(fmt::format("the offsets must rise from 0 to the {} entries", sizes[2]));
  }
  const std::vector<Int> columns =
      sizes[2] == 0 ? std::vector<Int>() : read_smtx_line(lines, sizes[2], "the column indices");
  for (const Int column : columns) {
    if (column < 0 || column >= sizes[1]) {
      lines.refuse(fmt::format("a column is {}, but must be from 0 to {}", column, sizes[1] - 1));
    }
  }
  if (lines.next_before('#')) lines.refuse("there is more text after the column indices");
  return sparse_csr_tensor(tensor(offsets), tensor(columns), ones(sizes[2], {float64}),
                           {sizes[0], sizes[1]});
}

void write_smtx(const std::filesystem::path& path, const Tensor& x, bool drops_values) {
  check_is_matrix(x, ".smtx");
  if (!x.is_sparse()) {
    fail<LayoutError>("an .smtx file holds a sparse pattern. Call to_sparse() first.");
  }
  if (!drops_values && !all(x.flat_values() == 1).item<bool>()) {
    fail<ValueError>(
        "an .smtx file holds no values, so these would be lost. Ask for the pattern alone, or "
        "write .mtx or .npz.");
  }
  const Tensor rows = x.to_sparse(sparse_csr, {.dense_dim = 0});
  TextWriter out(path);
  out.write(fmt::format("{}, {}, {}\n", x.size(0), x.size(1), rows.nnz()));
  for (const Tensor& line : {rows.crow_indices(), rows.col_indices()}) {
    for (const Int number : line.to_vector<Int>()) out.number(number, ' ');
    out.write("\n");
  }
  out.commit();
}

}  // namespace sievegrad::detail
