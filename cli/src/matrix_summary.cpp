#include "matrix_summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sievegrad/core/detail/metric_prefix.h>
#include <sievegrad/sievegrad.h>

namespace sievegrad::cli {
namespace {

using detail::readable_bytes;
using nlohmann::ordered_json;

/// From the row of each entry. Empty rows are counted and never listed.
ordered_json row_lengths(const Tensor& rows, std::int64_t height) {
  std::vector<std::int64_t> lengths = unique(rows).counts.to_vector<std::int64_t>();
  std::ranges::sort(lengths);
  const std::int64_t empty = height - std::ssize(lengths);
  const auto ranked = [&](std::int64_t rank) { return rank < empty ? 0 : lengths[rank - empty]; };
  return {{"min", ranked(0)},
          {"median", ranked((height - 1) / 2)},
          {"mean", static_cast<double>(rows.numel()) / static_cast<double>(height)},
          {"max", ranked(height - 1)},
          {"empty", empty}};
}

/// In double, since a matrix's claimed size may be near 2^63.
double compressed_bytes(std::int64_t lines, std::int64_t cells, std::int64_t cell_bytes,
                        const Shape& shape) {
  const double index = std::max({shape[0], shape[1], cells}) < INT32_MAX ? 4 : 8;
  return index * (static_cast<double>(lines) + 1) +
         static_cast<double>(cells) * (index + static_cast<double>(cell_bytes));
}

void add_matrix_figures(const Tensor& x, ordered_json& summary) {
  const Shape shape = x.shape();
  const std::int64_t value = element_size(x.dtype());
  const Tensor at = x.to_sparse(sparse_coo, {.dense_dim = 0}).indices().to(int64);
  const std::int64_t count = at.size(1);
  const auto whole = [](double bytes) {
    return bytes < 0x1p63 ? ordered_json(static_cast<std::int64_t>(bytes)) : ordered_json(bytes);
  };
  ordered_json fills = ordered_json::object();
  ordered_json bytes{
      {"strided", whole(static_cast<double>(x.numel()) * static_cast<double>(value))},
      {"coo", count * (8 + value)},
      {"csr", whole(compressed_bytes(shape[0], count, value, shape))},
      {"csc", whole(compressed_bytes(shape[1], count, value, shape))}};
  for (const std::int64_t side : {2, 3, 4, 8, 16}) {
    if (count == 0 || side > std::min(shape[0], shape[1])) break;
    const Tensor block = floor_divide(at, side);
    const std::int64_t blocks = unique(block[0] * (shape[1] / side + 1) + block[1]).values.numel();
    const std::string name = fmt::format("{0}x{0}", side);
    fills[name] = static_cast<double>(count) / static_cast<double>(blocks * side * side);
    if (shape[0] % side != 0 || shape[1] % side != 0) continue;
    bytes["bsr " + name] =
        whole(compressed_bytes(shape[0] / side, blocks, side * side * value, shape));
  }
  summary["row_lengths"] = row_lengths(at[0], shape[0]);
  summary["block_fill"] = fills;
  summary["bytes_by_layout"] = bytes;
}

std::string joined_items(const ordered_json& items,
                         const std::function<std::string(double)>& show) {
  std::string text;
  for (const auto& [name, figure] : items.items()) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, show(figure.get<double>()));
  }
  return text;
}

std::string type_of(const ordered_json& summary) {
  const auto sizes = [&](const char* key) { return summary[key].get<std::vector<std::int64_t>>(); };
  return fmt::format(
      "{}{} {}{} [{}]", summary.contains("present") ? "masked " : "",
      summary["dtype"].get<std::string>(), summary["layout"].get<std::string>(),
      summary.contains("blocksize") ? fmt::format(" {}", fmt::join(sizes("blocksize"), "x")) : "",
      fmt::join(sizes("shape"), ", "));
}

}  // namespace

ordered_json summary_of(const Tensor& x, bool in_full) {
  const auto listed = [](const Shape& sizes) { return std::vector(sizes.begin(), sizes.end()); };
  const Tensor data = x.detach().get_data();
  const Tensor values = data.flat_values();
  ordered_json summary{{"shape", listed(x.shape())},
                       {"layout", to_string(x.layout())},
                       {"dtype", to_string(x.dtype())},
                       {"stored", x.nnz()},
                       {"stored_zeros", sum(values == 0).item<std::int64_t>()},
                       {"sum", sum(values.to(float64)).item()},
                       {"bytes", x.nbytes()}};
  if (const std::optional<Shape> block = x.blocksize()) summary["blocksize"] = listed(*block);
  if (x.is_masked()) summary["present"] = sum(x.get_mask().flat_values()).item<std::int64_t>();
  if (in_full && x.dim() == 2 && x.numel() > 0) add_matrix_figures(data, summary);
  return summary;
}

std::string summary_line(const ordered_json& summary) {
  return fmt::format("{}, {} stored, {}", type_of(summary), summary["stored"].dump(),
                     readable_bytes(summary["bytes"]));
}

std::string summary_text(const ordered_json& summary) {
  double elements = 1;
  for (const ordered_json& size : summary["shape"]) elements *= size.get<double>();
  std::string text = fmt::format(
      "type         {}\nstored       {} ({:.3g} %), of which {} are zero\nsum          {:.12g}",
      type_of(summary), summary["stored"].dump(),
      100 * summary["stored"].get<double>() / std::max(elements, 1.0),
      summary["stored_zeros"].dump(), summary["sum"].get<double>());
  if (summary.contains("present")) text += "\npresent      " + summary["present"].dump();
  if (!summary.contains("row_lengths")) return text;
  text += "\nrow lengths  " + joined_items(summary["row_lengths"], [](double length) {
            return fmt::format("{:.{}f}", length, length == std::floor(length) ? 0 : 2);
          });
  if (!summary["block_fill"].empty()) {
    text += "\nblock fill   " + joined_items(summary["block_fill"], [](double fill) {
              return fmt::format("{:.0f} %", 100 * fill);
            });
  }
  return text + "\nbytes        " + joined_items(summary["bytes_by_layout"], readable_bytes);
}

}  // namespace sievegrad::cli
