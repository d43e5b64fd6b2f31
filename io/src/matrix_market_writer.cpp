#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>

#include "formats.h"
#include "text_writer.h"

namespace sievegrad::detail {
namespace {

using io::Symmetry;

void check_symmetry(const Tensor& x, const io::WriteOptions& options) {
  if (options.symmetry == Symmetry::General) return;
  const bool is_skew = options.symmetry == Symmetry::SkewSymmetric;
  if (is_skew && options.pattern) fail<ValueError>("a pattern cannot be skew-symmetric.");
  const Tensor mirrored = x.t();
  const Tensor values = mirrored.flat_values();
  const auto has_values = [&](const Tensor& wanted) {
    return is_floating_point(x.dtype()) ? allclose(x.flat_values(), wanted, {0, 0, true})
                                        : equal(x.flat_values(), wanted);
  };
  // NaN and the least int64 equal their own negatives here, but would not be read back.
  const auto negates_exactly = [&] {
    return !any(diagonal(x) != 0).item<bool>() &&
           (is_floating_point(x.dtype()) || !any(values == INT64_MIN).item<bool>());
  };
  if (mirrored.shape() != x.shape() || (is_skew && !negates_exactly()) ||
      (x.is_sparse() && !equal(mirrored.indices(), x.indices())) ||
      (!options.pattern && !has_values(is_skew ? -values : values))) {
    fail<ValueError>("the matrix, with its stored zeros, is not {}. Write it as general.",
                     is_skew ? "skew-symmetric" : "symmetric");
  }
}

template <class T>
void write_market_array(TextWriter& out, const Tensor& x, Symmetry symmetry) {
  const Tensor columns = x.t().contiguous();
  const T* elements = columns.data<T>();
  const Int rows = x.size(0);
  out.write(fmt::format("{} {}\n", rows, x.size(1)));
  for (Int column = 0, count = rows == 0 ? 0 : x.size(1); column < count; ++column) {
    const Int first = symmetry == Symmetry::General     ? 0
                      : symmetry == Symmetry::Symmetric ? column
                                                        : column + 1;
    for (Int row = first; row < rows; ++row) out.number(elements[column * rows + row], '\n');
  }
}

template <class T>
void write_market_coordinates(TextWriter& out, const Tensor& x, const io::WriteOptions& options) {
  const Tensor indices = x.indices().to(int64);
  const Tensor held = x.flat_values().contiguous();
  const Int count = x.nnz();
  const Int* rows = indices.data<Int>();
  const Int* columns = rows + count;
  const T* values = held.data<T>();
  const auto is_listed = [&](Int k) {
    return options.symmetry == Symmetry::General || rows[k] >= columns[k];
  };
  Int listed = 0;
  for (Int k = 0; k < count; ++k) listed += is_listed(k) ? 1 : 0;
  out.write(fmt::format("{} {} {}\n", x.size(0), x.size(1), listed));
  for (Int k = 0; k < count; ++k) {
    if (!is_listed(k)) continue;
    out.number(rows[k] + 1, ' ');
    out.number(columns[k] + 1, options.pattern ? '\n' : ' ');
    if (!options.pattern) out.number(values[k], '\n');
  }
}

}  // namespace

void write_matrix_market(const std::filesystem::path& path, const Tensor& x,
                         const io::WriteOptions& options) {
  check_is_matrix(x, "Matrix Market");
  if (options.pattern && !x.is_sparse()) {
    fail<LayoutError>("a strided tensor has no pattern to write. Call to_sparse() first.");
  }
  // Widened, so that a reader gets the exact value whichever dtype it asks for.
  const bool is_real = is_floating_point(x.dtype());
  const Tensor wide =
      (x.is_sparse() ? x.to_sparse(sparse_coo, {.dense_dim = 0}) : x).to(is_real ? float64 : int64);
  check_symmetry(wide, options);
  constexpr std::array symmetries{"general", "symmetric", "skew-symmetric"};
  TextWriter out(path);
  out.write(fmt::format("%%MatrixMarket matrix {} {} {}\n", x.is_sparse() ? "coordinate" : "array",
                        options.pattern ? "pattern"
                        : is_real       ? "real"
                                        : "integer",
                        symmetries.at(static_cast<std::size_t>(options.symmetry))));
  if (x.is_sparse()) {
    (is_real ? write_market_coordinates<double> : write_market_coordinates<Int>)(out, wide,
                                                                                 options);
  } else {
    (is_real ? write_market_array<double> : write_market_array<Int>)(out, wide, options.symmetry);
  }
  out.commit();
}

}  // namespace sievegrad::detail
