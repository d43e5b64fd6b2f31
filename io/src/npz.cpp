// SciPy's sparse arrays: a zip of .npy files. SciPy itself does not check what it loads.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/io/detail/layout_names.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/checked.h>

#include <set>

#include "stored_values.h"
#include "zip_archive.h"

namespace sievegrad::detail {
namespace {

/// SciPy ignores this member, which names a layout that it lacks.
const std::string own_layout_member = "sievegrad_layout";

/// A plain array in an `.npz`, or a sparse matrix whose parts are members with one prefix.
struct NpzItem {
  std::string name;  ///< As users give it: "adj". SciPy's own matrix has the empty name.
  bool is_sparse = false;
  /// An array's member, or what comes before "data.npy" in a matrix's: "adj_".
  std::string member;
};

std::vector<NpzItem> items_in(const ZipReader& zip) {
  constexpr std::string_view data = "data.npy";
  std::vector<NpzItem> items;
  std::set<std::string> parts;
  for (const std::string& member : zip.members()) {
    if (!member.ends_with(data)) continue;
    const std::string prefix = member.substr(0, member.size() - data.size());
    const auto has = [&](const char* part) { return zip.contains(prefix + part + ".npy"); };
    if (!prefix.empty() && std::string_view("_./").find(prefix.back()) == std::string::npos) {
      continue;
    }
    if (!has("format") && !(has("shape") && (has("indptr") || has("row") || has("coords")))) {
      continue;
    }
    items.push_back({prefix.substr(0, std::max<std::size_t>(prefix.size(), 1) - 1), true, prefix});
    for (const char* part : {"data", "shape", "format", "indices", "indptr", "row", "col", "coords",
                             "offsets", "_is_array", "sievegrad_layout"}) {
      parts.insert(prefix + part + ".npy");
    }
  }
  for (const std::string& member : zip.members()) {
    if (parts.contains(member)) continue;
    const std::size_t ending = member.ends_with(".npy") ? 4 : 0;
    items.push_back({member.substr(0, member.size() - ending), false, member});
  }
  return items;
}

std::string listed_items(const std::vector<NpzItem>& items) {
  constexpr std::size_t most = 20;
  std::string text;
  for (std::size_t at = 0; at < std::min(items.size(), most); ++at) {
    text += fmt::format("{}the {} {}", at == 0 ? "" : ", ",
                        items[at].is_sparse ? "matrix" : "array", in_quotes(items[at].name, 100));
  }
  return items.size() > most ? text + " and more" : text;
}

/// The item of that name. Without a name, the archive must hold just one.
NpzItem pick_npz_item(const ZipReader& zip, const std::optional<std::string>& name) {
  const std::vector<NpzItem> items = items_in(zip);
  if (items.empty()) fail<IoError>("{} holds no arrays.", zip.name());
  if (!name) {
    if (items.size() > 1) {
      fail<IoError>("{} holds {}. Pick one with name= or --name.", zip.name(), listed_items(items));
    }
    const NpzItem& only = items[0];
    if (only.is_sparse && !zip.contains(only.member + "format.npy") &&
        zip.contains(only.member + "indptr.npy")) {
      fail<IoError>(
          "{} does not say whether {} is CSR or CSC. If it is CSR, pick it with name= or --name. "
          "Otherwise save it with SciPy's save_npz.",
          zip.name(), listed_items(items));
    }
    return only;
  }
  if (const Int count = std::ranges::count(items, *name, &NpzItem::name); count != 1) {
    fail<IoError>("{} holds {} named {}. It holds {}.", zip.name(),
                  count == 0 ? "nothing" : "several things", in_quotes(*name, 100),
                  listed_items(items));
  }
  return *std::ranges::find(items, *name, &NpzItem::name);
}

Tensor npz_array(const ZipReader& zip, const std::string& name) {
  return read_npy(*zip.open(name + ".npy"));
}

Tensor npz_indices(const ZipReader& zip, const std::string& name, Int rank = 1) {
  const Tensor indices = npz_array(zip, name);
  if (is_floating_point(indices.dtype()) || indices.dtype() == boolean || indices.dim() != rank) {
    zip.refuse(fmt::format("its {} is {} {}, and not integers in {} dimension{}", name,
                           to_string(indices.dtype()), to_string(indices.shape()), rank,
                           rank == 1 ? "" : "s"));
  }
  return indices.to(int64);
}

/// data[d, j] lies in column j of diagonal d. What falls outside the matrix is padding.
Tensor from_diagonals(const Tensor& data, const Tensor& offsets, const Shape& shape) {
  if (shape.size() != 2 || data.dim() != 2 || data.size(0) != offsets.numel()) {
    fail<ShapeError>("{} diagonals of shape {} do not make a matrix of {}.", offsets.numel(),
                     data.shape(), shape);
  }
  std::vector<Int> rows;
  std::vector<Int> columns;
  std::vector<Int> sources;
  const Int width = data.size(1);
  Int start = 0;
  for (const Int offset : offsets.to_vector<Int>()) {
    for (Int j = std::max<Int>(offset, 0); j < std::min(width, shape[1]) && j - shape[0] < offset;
         ++j) {
      rows.push_back(j - offset);
      columns.push_back(j);
      sources.push_back(start + j);
    }
    start += width;
  }
  return sparse_coo_tensor(stack({tensor(rows), tensor(columns)}),
                           index_select(data.flat_values(), 0, tensor(sources)), shape);
}

/// The benchmarks of graph learning save the parts of a CSR matrix, and no format.
std::string scipy_format(const ZipReader& zip, const std::string& prefix) {
  if (zip.contains(prefix + "format.npy")) return read_npy_text(*zip.open(prefix + "format.npy"));
  return zip.contains(prefix + "indptr.npy") ? "csr" : "coo";
}

/// `prefix` comes before the name of each member.
Tensor read_scipy_array(const ZipReader& zip, const std::string& prefix, bool may_widen) {
  const auto indices = [&](const char* part, Int rank = 1) {
    return npz_indices(zip, prefix + part, rank);
  };
  const std::string format = scipy_format(zip, prefix);
  const Tensor sizes = indices("shape");
  const Shape shape(sizes.data<Int>(), sizes.data<Int>() + sizes.numel());
  if (shape.empty() || std::ranges::min(shape) < 0) zip.refuse("its shape is " + to_string(shape));
  const Tensor data = npz_array(zip, prefix + "data");
  const auto assemble = [&](const std::function<Tensor(const Tensor&)>& build) {
    const Tensor matrix = with_widened_sums(data, build);
    try {
      return may_widen ? matrix : checked_cast(matrix, data.dtype());
    } catch (const ValueError&) {
      fail<IoError>(
          "{} has duplicate entries whose sum does not fit its {}. Read it with the dtype {}.",
          zip.name(), data.dtype(), matrix.dtype());
    }
  };
  const InsistOnChecks insist;
  if (format == "dia") {
    const Tensor offsets = indices("offsets");
    return assemble([&](const Tensor& values) { return from_diagonals(values, offsets, shape); });
  }
  if (format == "coo") {
    const Tensor coordinates = zip.contains(prefix + "coords.npy")
                                   ? indices("coords", 2)
                                   : stack({indices("row"), indices("col")});
    return assemble(
        [&](const Tensor& values) { return sparse_coo_tensor(coordinates, values, shape); });
  }
  if (format != "csr" && format != "csc" && format != "bsr") {
    zip.refuse(
        fmt::format("its format is {}, and not csr, csc, bsr, coo or dia", in_quotes(format)));
  }
  const bool is_vector = format == "csr" && shape.size() == 1;
  const Tensor offsets = indices("indptr");
  const Tensor plain = indices("indices");
  const Tensor matrix = assemble([&](const Tensor& values) {
    return sparse_compressed_tensor(offsets, plain, values, is_vector ? Shape{1, shape[0]} : shape,
                                    layout_named("sparse_" + format));
  });
  return is_vector ? matrix[0] : matrix;
}

/// The result stores as many values, and at most an offset more for each column.
Tensor in_own_layout(const Tensor& matrix, const ZipReader& zip, const std::string& member) {
  const Layout layout = layout_named(read_npy_text(*zip.open(member)));
  const bool fits = (layout == sparse_bsc && matrix.layout() == sparse_bsr) ||
                    (layout == sparse_semi_structured && matrix.nnz() == matrix.numel() / 2);
  if (!fits || matrix.dim() != 2)
    zip.refuse("its matrix was not written from " + to_string(layout));
  zip.check_limits(
      std::min(matrix.size(1) / matrix.blocksize().value_or(Shape{1, 1})[1], INT64_MAX / 4) * 4);
  return matrix.layout() == sparse_csc ? matrix.t().to_sparse(layout).t()
                                       : matrix.to_sparse(layout);
}

}  // namespace

Tensor read_npz(const std::filesystem::path& path, const io::ReadOptions& options) {
  const ZipReader zip(path);
  const NpzItem item = pick_npz_item(zip, options.name);
  if (!item.is_sparse) return read_npy(*zip.open(item.member));
  return blaming_file(path.string(), [&] {
    const Tensor matrix = read_scipy_array(zip, item.member, options.dtype.has_value());
    const std::string layout = item.member + own_layout_member + ".npy";
    return zip.contains(layout) ? in_own_layout(matrix, zip, layout) : matrix;
  });
}

void write_npz(const std::filesystem::path& path, const Tensor& x) {
  std::vector<ZipEntry> members;
  const auto add = [&](const std::string& name, const auto& content) {
    members.push_back({name + ".npy", NpyContent(content)});
  };
  if (!x.is_sparse()) {
    add("arr_0", x);
  } else {
    if (x.dim() == 0 || (x.layout() != sparse_coo && x.dim() != 2)) {
      fail<ShapeError>("SciPy has no {} array of shape {}. Convert it to COO, or use save.",
                       x.layout(), x.shape());
    }
    const Layout layout = x.layout() == sparse_coo    ? sparse_coo
                          : x.blocksize()             ? sparse_bsr
                          : pattern_of(x).by_column() ? sparse_csc
                                                      : sparse_csr;
    // SciPy has no sparse halves.
    const Tensor matrix =
        x.to_sparse(layout, {.dense_dim = 0})
            .to(is_floating_point(x.dtype()) && x.dtype() != float64 ? float32 : x.dtype());
    const std::vector<Tensor> parts = to_parts(matrix).tensors;
    const Shape shape = x.shape();
    const DType narrow = std::max(std::ranges::max(shape), x.nnz()) < INT32_MAX ? int32 : int64;
    add("format", std::string_view(to_string(layout)).substr(std::string_view("sparse_").size()));
    add("shape", from_host(shape.begin(), shape.size(), int64));
    add("data", parts.back());
    add("_is_array", tensor(true));
    if (layout != sparse_coo) {
      add("indptr", parts[0].to(narrow));
      add("indices", parts[1].to(narrow));
    } else if (x.dim() == 2) {
      add("row", parts[0][0].to(narrow));
      add("col", parts[0][1].to(narrow));
    } else {
      add("coords", parts[0].to(narrow));
    }
    if (layout != x.layout()) add(own_layout_member, to_string(x.layout()));
  }
  write_zip(path, members);
}

}  // namespace sievegrad::detail
