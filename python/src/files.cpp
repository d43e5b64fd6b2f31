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

void bind_matrix_files(Binder b) {
  b.function("pattern_svg", unlocking(io::pattern_svg),
             "An SVG image of the stored, present or nonzero entries.", "x"_a);
  b.function("pattern_text", unlocking(io::pattern_text), "The same picture for a terminal.",
             "x"_a);
  b.function("read_idx", io::read_idx, "An IDX file, the format of MNIST, gzipped or not.",
             "path"_a, releases_gil);
  b.function("read_integers", io::read_integers,
             "An int64 vector from a text file with one whole number a line.", "path"_a,
             releases_gil);
  b.function(
      "read_matrix",
      [](const Path& path, std::optional<Layout> layout, MaybeDType dtype, MaybeShape blocksize,
         MaybeText format, MaybeText name) {
        const Unlocked unlocked;
        return io::read_matrix(path, {layout, dtype, blocksize, format_choice(format), name});
      },
      "A matrix file, by default in its own layout and dtype. `format` is 'mtx', 'npz', 'npy', "
      "'smtx', 'libsvm' or 'edges'; without it the file's name decides, or else it is Matrix "
      "Market. `name` picks one of several things in an .npz: an array, or 'adj' for the matrix of "
      "the members `adj_data`, `adj_indices` and so on, which is CSR unless `adj_format` says "
      "otherwise.",
      "path"_a, py::kw_only(), "layout"_a = py::none(), "dtype"_a = py::none(),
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
      "Writes .mtx, .mtx.gz, .npz, .npy or .smtx, whole or not at all. Values read back to the "
      "same bits. With a `symmetry` it writes one triangle, and with `pattern` no values.",
      "path"_a, "x"_a, py::kw_only(), "format"_a = py::none(), "symmetry"_a = "general",
      "pattern"_a = false);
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
