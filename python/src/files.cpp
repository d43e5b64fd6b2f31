#include <pybind11/stl/filesystem.h>
#include <sievegrad/io/detail/matrix_files.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using io::Value;
using Path = std::filesystem::path;
using MaybeText = const std::optional<std::string>&;

/// `_saving.py` has made everything one of these types, and has bounded the depth.
Value value_from(py::handle source) {
  if (source.is_none()) return {};
  if (py::isinstance<py::bool_>(source)) return source.cast<bool>();
  if (py::isinstance<py::int_>(source)) return Value::integer(py::str(source));
  if (py::isinstance<py::float_>(source)) return source.cast<double>();
  if (py::isinstance<py::bytes>(source)) return source.cast<std::string>();
  if (py::isinstance<py::dict>(source)) {
    io::Dict entries;
    for (const auto& [key, item] : source.cast<py::dict>()) {
      entries.emplace_back(value_from(key), value_from(item));
    }
    return entries;
  }
  const bool is_tuple = py::isinstance<py::tuple>(source);
  if (!is_tuple && !py::isinstance<py::list>(source)) return source.cast<Tensor>();
  io::List items;
  for (const py::handle item : source) items.push_back(value_from(item));
  return is_tuple ? Value::tuple(items) : Value(items);
}

py::object object_from(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::None: return py::none();
    case Value::Kind::Bool: return py::bool_(value.as_bool());
    case Value::Kind::Integer: return py::int_(py::str(value.digits()));
    case Value::Kind::Real: return py::float_(value.as_real());
    case Value::Kind::Text: return py::str(value.as_text());
    case Value::Kind::Tensor: return to_python(value.as_tensor());
    case Value::Kind::Dict: {
      py::object entries = py::dict();
      for (const auto& [key, item] : value.entries()) entries[object_from(key)] = object_from(item);
      return entries;
    }
    default: {
      py::list items;
      for (const Value& item : value.items()) items.append(object_from(item));
      return value.kind() == Value::Kind::Tuple ? py::object(py::tuple(items)) : py::object(items);
    }
  }
}

std::optional<io::Format> format_choice(MaybeText name) {
  if (!name) return std::nullopt;
  return choice<io::Format>("format", *name,
                            {detail::format_names.begin(), detail::format_names.end()});
}

constexpr const char* pattern_svg_doc =
    R"doc(Draws a tensor's pattern as an SVG image, of at most 160 x 160 cells.

It shows the stored entries of a sparse tensor, the present ones of a masked tensor, and
else the nonzeros. A notebook shows this picture for every sparse or masked tensor.

Args:
    x: The tensor. All its dimensions but the last run down the side.

Returns:
    The text of the image. A cell that covers several positions is darker for more entries.

Example:
    >>> sg.io.pattern_svg(sg.eye(4)).startswith("<svg")
    True)doc";

constexpr const char* pattern_text_doc =
    R"doc(Draws the picture of `pattern_svg` for a terminal, in at most 64 x 32 cells.

Args:
    x: The tensor.

Returns:
    Framed lines of text.

Example:
    >>> print(sg.io.pattern_text(sg.eye(4)))
    ┌────┐
    │█   │
    │ █  │
    │  █ │
    │   █│
    └────┘)doc";

constexpr const char* read_idx_doc = R"doc(Reads an IDX file, the format of MNIST.

Args:
    path: The file, which may be gzipped.

Returns:
    A tensor with the file's shape and dtype. 16-bit integers become int32.

Raises:
    IoError: The file is missing or damaged.

Example:
    >>> with open("labels.idx", "wb") as file:
    ...     _ = file.write(bytes([0, 0, 8, 1, 0, 0, 0, 3, 7, 2, 1]))
    >>> sg.io.read_idx("labels.idx").tolist()
    [7, 2, 1])doc";

constexpr const char* read_integers_doc =
    R"doc(Reads a text file with one whole number a line, such as labels or node numbers.

It skips a header such as `label`, and the row numbers that pandas and R write.

Args:
    path: The file, which may be gzipped.

Returns:
    An int64 vector.

Raises:
    IoError: The file is wrong, as with further columns, or row numbers out of order.

Example:
    >>> with open("labels.txt", "w") as file:
    ...     for line in "label", 7, 2:
    ...         print(line, file=file)
    >>> sg.io.read_integers("labels.txt").tolist()
    [7, 2])doc";

constexpr const char* read_matrix_doc =
    R"doc(Reads a matrix from a Matrix Market, SciPy, NumPy, DLMC, LIBSVM or edge list file.

Stored zeros stay stored, and duplicate entries are summed. LIBSVM labels are left out.
`read_libsvm` and `read_edges` have more options for their formats.

Args:
    path: The file. All formats but `.npz` may be gzipped.
    layout: The layout of the result. By default it is the file's own.
    dtype: The dtype of the result. By default it is a binary file's own. Text gives int64
        if it declares integers, and else float64.
    blocksize: The (rows, columns) of a block, for BSR and BSC.
    format: "mtx", "npz", "npy", "smtx", "libsvm" or "edges". By default the file's name
        decides, and an unknown name means Matrix Market.
    name: Picks one of several things in an `.npz`. It is an array's name, or the prefix of
        a matrix's members: "adj" for `adj_data`, `adj_indices`, `adj_indptr` and
        `adj_shape`, or for `adj.data` and so on. Such a matrix is CSR unless it has a
        `format` member. The name of SciPy's own matrix is empty.

Returns:
    The matrix.

Raises:
    IoError: The file is missing, wrong or ambiguous, or passes a limit of `set_limits`.

Note:
    The formats:

    - Matrix Market's coordinate files give COO, and its array files a strided tensor. They
      may be real (or `float`, `double`), integer or pattern, and general, symmetric or
      skew-symmetric, with comments anywhere. Complex values are refused. So are a wrong
      count of entries, and a symmetric file that lists both triangles.
    - `.smtx` has three lines, whose counts must agree: `rows, columns, entries`, the
      offsets of CSR, and its columns from 0. The values are 1.
    - `.npy` is read in versions 1 to 3, in both orders and both byte orders. 16-bit
      integers become int32, and uint32 and uint64 become int64. Complex numbers, records
      and pickled objects are refused.
    - In `.npz`, `csr`, `csc`, `bsr`, and `coo` of any rank keep their layout. A `csr`
      vector becomes COO, and so does `dia`, with the zeros that its diagonals hold. A plain
      array from `numpy.savez` is strided. Members may be over 4 GiB.

    Every reader of text follows these rules:

    - It accepts CRLF or CR, a byte-order mark, blank lines, tabs, any letter case, no final
      newline, a leading `+`, Fortran's `D` exponents, and whole numbers written as `3.0`.
    - It refuses UTF-16, decimal commas, a value beyond float64's range, a spreadsheet's
      `#N/A`, and a position or class that may have been rounded, such as `1.23457E+06`.

    Every reader follows these:

    - Duplicates are summed in int64 or float64, and a sum that does not fit is refused.
    - A `dtype` may round. But a number that would become infinite in it, or that an integer
      dtype lacks, is refused. bool is True where the value is not zero.
    - Archives other than gzip, such as SuiteSparse's `.tar.gz`, must be unpacked first.
      Gzipped files may be joined end to end, but other data after one is refused.

Example:
    >>> sg.io.write_matrix("a.mtx", sg.eye(3).to_sparse())
    >>> a = sg.io.read_matrix("a.mtx", layout=sg.sparse_csr)
    >>> a.layout, a.dtype, a.nnz
    (sievegrad.sparse_csr, sievegrad.float64, 3))doc";

constexpr const char* write_matrix_doc =
    R"doc(Writes a matrix as `.mtx`, `.mtx.gz`, `.npz`, `.npy` or `.smtx`.

Values read back to the same bits, and stored zeros stay stored. It refuses what the format
would lose or fill in: a mask, values in `.smtx`, and a sparse tensor in `.npy`.

Args:
    path: The file, which is replaced whole or not at all.
    x: The matrix.
    format: "mtx", "npz", "npy" or "smtx". By default the file's name decides.
    symmetry: "general", "symmetric" or "skew-symmetric". With the last two, Matrix Market
        checks that the matrix has that symmetry, and holds one triangle.
    pattern: Writes the positions alone, for Matrix Market and `.smtx`.

Raises:
    IoError: The file cannot be written.

Note:
    - Matrix Market gets the fewest digits that give each value exactly in float64, so a
      narrower dtype reads back to the same bits too. A NaN keeps its sign and loses its
      payload. Bools become integers.
    - In `.npz`, a strided tensor is one plain array. SciPy lacks BSC and 2:4, so BSC is
      written as `bsr`, and 2:4 as `csr` or `csc`. SciPy ignores the member
      `sievegrad_layout`, which names the layout.
    - In NumPy's formats, bfloat16, and float16 in a sparse tensor, are written as float32.
    - Every writer, `save` too, fills `.NAME.part` beside the target, syncs it, renames it
      and syncs the folder. So the folder must be writable and have room for both files.
      Writers of one file take turns, and each removes the draft that a killed one left. A
      link keeps pointing at the new file, and permissions stay.

Example:
    >>> import scipy.sparse
    >>> sg.io.write_matrix("a.npz", sg.eye(3).to_sparse_csr())
    >>> scipy.sparse.load_npz("a.npz").nnz
    3)doc";

void bind_matrix_files(Binder b) {
  b.function("pattern_svg", unlocking(io::pattern_svg), pattern_svg_doc, "x"_a);
  b.function("pattern_text", unlocking(io::pattern_text), pattern_text_doc, "x"_a);
  b.function("read_idx", io::read_idx, read_idx_doc, "path"_a, releases_gil);
  b.function("read_integers", io::read_integers, read_integers_doc, "path"_a, releases_gil);
  b.function(
      "read_matrix",
      [](const Path& path, std::optional<Layout> layout, MaybeDType dtype, MaybeShape blocksize,
         MaybeText format, MaybeText name) {
        const Unlocked unlocked;
        return io::read_matrix(path, {layout, dtype, blocksize, format_choice(format), name});
      },
      read_matrix_doc, "path"_a, py::kw_only(), "layout"_a = py::none(), "dtype"_a = py::none(),
      "blocksize"_a = py::none(), "format"_a = py::none(), "name"_a = py::none());
  b.function(
      "write_matrix",
      [](const Path& path, X x, MaybeText format, const std::string& symmetry, bool pattern) {
        const Unlocked unlocked;
        io::write_matrix(
            path, x,
            {format_choice(format),
             choice<io::Symmetry>("symmetry", symmetry, {"general", "symmetric", "skew-symmetric"}),
             pattern});
      },
      write_matrix_doc, "path"_a, "x"_a, py::kw_only(), "format"_a = py::none(),
      "symmetry"_a = "general", "pattern"_a = false);
  b.internal("_read_edges", io::read_edges, releases_gil);
  b.internal("_read_named_edges", io::read_named_edges, releases_gil);
  b.internal("_read_libsvm", io::read_libsvm, releases_gil);
}

}  // namespace

void bind_files(Binder& b) {
  bind_matrix_files(b.in("io"));
  b.internal("_save", [](const py::object& source, const Path& path) {
    const Value value = value_from(source);
    const Unlocked unlocked;
    save(value, path);
  });
  b.internal("_load", [](const Path& path, Device device) {
    return object_from([&] {
      const Unlocked unlocked;
      return sievegrad::load(path, {device});
    }());
  });
  b.internal("_get_limits", io::get_limits);
  b.internal("_set_limits", io::set_limits);
}

}  // namespace sievegrad::python
