#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/ops/detail/operation.h>

#include <numeric>

namespace sievegrad::detail::program {

Type::Type(const Tensor& x)
    : dtype(x.dtype()),
      device(x.device()),
      is_masked(x.is_masked()),
      form(x.is_sparse() ? pattern_of(x).form() : Form{strided, placeholder_shape(x)}),
      shape(form.shape.begin(), form.shape.end()),
      stored(has_count() ? pattern_of(x).stored() : 0) {}

Sizes Type::cell() const {
  Sizes sizes(shape.end() - form.dense_dim, shape.end());
  if (form.has_blocks()) sizes.insert(sizes.begin(), form.blocksize.begin(), form.blocksize.end());
  return sizes;
}

Size Type::cells() const {
  return has_count() ? stored : product_of(shape) / (form.is_semi_structured() ? 2 : 1);
}

Size Type::nnz() const { return cells() * product_of(cell()); }

bool Type::match(const Tensor& x, Bindings& bindings) const {
  const Type actual(x);
  if (actual.dtype != dtype || actual.device != device || actual.is_masked != is_masked ||
      actual.rank() != rank() || actual.form.with_shape(form.shape) != form) {
    return false;
  }
  // What the meta device cannot know matches anything, and gives no symbol a value.
  for (Int d = 0; d < rank(); ++d) {
    if (x.is_size_known(d) && !shape[d].match(actual.form.shape[d], bindings)) return false;
  }
  return !x.is_nnz_known() || stored.match(actual.stored.example(), bindings);
}

Size product_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1), std::multiplies());
}

Argument::Argument(const Parameter& of, Value value) : parameter(&of), given(std::move(value)) {
  // A program must not keep the traced run's results alive.
  std::ranges::fill(tensors_in(given), Tensor());
  if (const auto* list = std::get_if<std::vector<Int>>(&given))
    sizes.assign(list->begin(), list->end());
  if (const auto* one = std::get_if<Scalar>(&given); one != nullptr && holds_sizes())
    sizes = {one->to<Int>()};
}

bool Argument::holds_sizes() const {
  using Kind = ValueType::Kind;
  const Kind kind = parameter->type.kind;
  return kind == Kind::Int || kind == Kind::Ints || kind == Kind::Indices;
}

std::string_view Step::name() const { return operation->name; }

const Argument* Step::find(std::string_view argument) const {
  for (const Argument& found : arguments) {
    if (found.parameter->name == argument && !std::holds_alternative<std::monostate>(found.given))
      return &found;
  }
  return nullptr;
}

std::vector<ValueId> Step::operands() const {
  std::vector<ValueId> ids;
  for (const Argument& argument : arguments) {
    std::ranges::remove_copy(argument.values, std::back_inserter(ids), no_value);
  }
  return ids;
}

Sizes Step::sizes(std::string_view argument) const {
  const Argument* found = find(argument);
  return found == nullptr ? Sizes() : found->sizes;
}

double Step::number(std::string_view argument, double otherwise) const {
  const Argument* found = find(argument);
  if (found == nullptr) return otherwise;
  if (!found->sizes.empty()) {
    fail<ExportError>("{}: {} is a dynamic size, where a constant is needed. Fix it with int().",
                      name(), argument);
  }
  return std::get<Scalar>(found->given).to_double();
}

std::vector<bool> Step::reduced_dims(Int rank) const {
  const Sizes dims = sizes("dim");
  std::vector<bool> reduced(rank, dims.empty());
  for (const Size& dim : dims) {
    if (rank > 0) reduced[wrap_dim(dim.example(), rank)] = true;
  }
  return reduced;
}

Dims Step::permutation(Int rank) const {
  Dims order = dims_below(rank);
  if (rank < 2) return order;
  const auto dim = [rank](const Size& given) { return wrap_dim(given.example(), rank); };
  if (name() == "permute") {
    order = {};
    std::ranges::transform(sizes("dims"), std::back_inserter(order), dim);
  } else if (name() == "transpose") {
    std::swap(order[dim(sizes("dim0")[0])], order[dim(sizes("dim1")[0])]);
  } else {
    order = {1, 0};
  }
  return order;
}

}  // namespace sievegrad::detail::program
