#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/print.h>
#include <sievegrad/pattern/detail/checked.h>

#include <fmt/core.h>
#include <ostream>

namespace sievegrad {
namespace {

using namespace detail;

constexpr Int shown_whole = 200;  ///< Elements, above which dimensions are cut.
constexpr Int shown_at_each_end = 3;

std::string format_number(Scalar number) {
  if (number.dtype() == boolean) return number.to<bool>() ? "True" : "False";
  if (number.dtype() == int64) return fmt::format("{}", number.to<Int>());
  return fmt::format("{:.5g}", number.to_double());
}

std::string format_values(const Array& x, const Array& mask, Int dim, Int indent, bool cut) {
  if (dim == x.rank()) {
    return mask.defined() && !compute::item(mask).to<bool>() ? "--"
                                                             : format_number(compute::item(x));
  }
  if (x.numel() == 0) return "[]";
  const std::string separator =
      dim + 1 == x.rank() ? ", " : ",\n" + std::string(indent + dim + 1, ' ');
  const Int size = x.size(dim);
  std::string text = "[";
  for (Int i = 0; i < size; ++i) {
    if (i > 0) text += separator;
    if (cut && i == shown_at_each_end && size > 2 * shown_at_each_end) {
      text += "..." + separator;
      i = size - shown_at_each_end;
    }
    text += format_values(x.sliced(dim, i, 1), mask.defined() ? mask.sliced(dim, i, 1) : mask,
                          dim + 1, indent, cut);
  }
  return text + "]";
}

}  // namespace

std::string to_string(const Tensor& x) {
  refuse_in_trace("to_string", Escape::Value);
  if (!x.defined()) return "tensor(undefined)";
  std::string text = x.is_masked() ? "masked_tensor(" : "tensor(";
  const Int indent = std::ssize(text);
  const auto format = [](const Array& values, const Array& mask, Int column) {
    return format_values(values, mask, 0, column, values.numel() > shown_whole);
  };
  if (x.device().is_meta()) {
    text += "...";
    if (x.is_sparse()) {
      text += fmt::format(", nnz={}, layout={}", x.is_nnz_known() ? std::to_string(x.nnz()) : "?",
                          to_string(x.layout()));
    }
  } else if (x.is_sparse()) {
    const std::string next_line = ",\n" + std::string(indent, ' ');
    const auto add = [&](std::string_view name, const Array& values, const Array& mask = {}) {
      const Int inner_indent = indent + std::ssize(name) + 1;
      text += fmt::format("{}={}{}", name, format(values, mask, inner_indent), next_line);
    };
    for (const auto& [name, values] : index_arrays(pattern_of(x))) add(name, values);
    add("values", raw_values(x), mask_of(x));
    text += fmt::format("nnz={}, layout={}", x.nnz(), to_string(x.layout()));
  } else {
    text += format(raw_values(x), mask_of(x), indent);
  }
  text += fmt::format(", shape={}, dtype={}", shape_text(placeholder_shape(x), unknown_dims(x)),
                      to_string(x.dtype()));
  if (x.device() != Device()) text += fmt::format(", device={}", to_string(x.device()));
  return text + (x.requires_grad() ? ", requires_grad=True)" : ")");
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }
std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }
std::ostream& operator<<(std::ostream& stream, Layout layout) {
  return stream << to_string(layout);
}
std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace sievegrad
