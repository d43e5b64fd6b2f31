#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/detail/operation.h>

namespace sievegrad::detail {
namespace {

Prediction broadcast_sizes(Prediction a, Prediction b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (auto own = a.rbegin(), other = b.rbegin(); other != b.rend(); ++own, ++other) {
    std::optional<Size>& size = *own;
    const std::optional<Size>& second = *other;
    if (size == second || second == Size(1)) continue;
    if (size == Size(1) || (second && second->is_constant())) {
      size = second;
    } else if (size && !size->is_constant()) {
      size.reset();  // Either symbol may be 1.
    }
  }
  return a;
}

Prediction product_from(ShapeQuery& query, std::size_t first) {
  const Sizes& a = query.shape(first);
  const Sizes& b = query.shape(first + 1);
  query.equal_sizes = {a.back(), b[b.size() - (b.size() == 1 ? 1 : 2)]};
  Prediction shape = broadcast_sizes(known(a, 0, 2), known(b, 0, 2));
  if (a.size() > 1) shape.emplace_back(a[a.size() - 2]);
  if (b.size() > 1) shape.emplace_back(b.back());
  return shape;
}

}  // namespace

Int ShapeQuery::dim(std::string_view name, Int added) const {
  return wrap_dim(step.sizes(name).at(0).example(), std::max<Int>(rank() + added, 1));
}

Prediction ShapeQuery::resized(const std::optional<Size>& size) const {
  Prediction sizes = known(shape());
  sizes.at(dim()) = size;
  return sizes;
}

bool ShapeQuery::has_constant_arguments(Int first) const {
  return std::all_of(operands.begin() + first, operands.end(),
                     [](const program::Type* type) { return are_constant(type->shape); }) &&
         std::ranges::all_of(step.arguments, are_constant, &program::Argument::sizes);
}

Prediction predict_shape(ShapeQuery& query) {
  const program::Type& traced = query.traced;
  const ShapeRule rule = query.step.operation->traits.shape;
  Prediction shape = rule == nullptr ? Prediction() : rule(query);
  if (const program::Type* source = query.counted_as;
      source != nullptr && !(source->has_count() && traced.has_count() &&
                             source->form.has_blocks() == traced.form.has_blocks() &&
                             source->stored.example() == traced.stored.example())) {
    query.counted_as = nullptr;
  }
  if (!query.follows_values && query.has_constant_arguments()) return known(traced.shape);
  if (std::ssize(shape) != traced.rank()) return Prediction(traced.rank());
  for (Int d = 0; d < traced.rank(); ++d) {
    std::optional<Size>& size = shape[d];
    if (size && size->example() != traced.form.shape[d]) size.reset();
  }
  return shape;
}

Prediction known(const Sizes& sizes, Int first, Int dropped) {
  first = std::min(first, std::ssize(sizes));
  return {sizes.begin() + first, sizes.begin() + std::max(std::ssize(sizes) - dropped, first)};
}

Prediction operator+(Prediction first, const Prediction& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool are_constant(const Sizes& sizes) { return std::ranges::all_of(sizes, &Size::is_constant); }

Prediction shapes::of_input(ShapeQuery& query) { return known(query.shape()); }

Prediction shapes::on_pattern(ShapeQuery& query) {
  query.counted_as = &query.operand(0);
  return of_input(query);
}

Prediction shapes::broadcast(ShapeQuery& query) {
  Prediction shape;
  for (const program::Type* type : query.operands)
    shape = broadcast_sizes(shape, known(type->shape));
  return shape;
}

Prediction shapes::scaled(ShapeQuery& query) {
  return query.operands.size() == 1 ? on_pattern(query) : broadcast(query);
}

Prediction shapes::reduced(ShapeQuery& query) {
  const std::vector<bool> is_reduced = query.step.reduced_dims(query.rank());
  Prediction shape;
  for (std::size_t d = 0; d < is_reduced.size(); ++d) {
    if (!is_reduced[d] || query.step.number("keepdim") != 0)
      shape.emplace_back(is_reduced[d] ? 1 : query.shape()[d]);
  }
  return shape;
}

Prediction shapes::given(ShapeQuery& query) { return known(query.step.sizes("size")); }

Prediction shapes::batched(ShapeQuery& query) {
  const Sizes& shape = query.shape();
  if (!query.has_constant_arguments(1) || !are_constant({shape.begin() + 1, shape.end()}))
    return {};
  return Prediction{shape[0]} + known(query.traced.shape, 1);
}

Prediction shapes::cut(ShapeQuery& query) {
  const Int along = query.dim();
  const bool is_fixed =
      query.shape().at(along).is_constant() &&
      std::ranges::all_of(query.step.arguments, are_constant, &program::Argument::sizes);
  return query.resized(is_fixed ? std::optional(query.traced.shape[along]) : std::nullopt);
}

Prediction shapes::without_dim(ShapeQuery& query) {
  if (query.step.find("dim") == nullptr || query.traced.rank() == query.rank()) return {};
  return known(query.shape(), 0, query.rank() - query.dim()) +
         known(query.shape(), query.dim() + 1);
}

Prediction shapes::with_new_dim(ShapeQuery& query) {
  Prediction shape = of_input(query);
  shape.insert(shape.begin() + query.dim("dim", 1), std::ssize(query.operands));
  return shape;
}

Prediction shapes::permuted(ShapeQuery& query) {
  if (query.rank() == 2 && query.operand(0).form.dense_dim == 0)
    query.counted_as = &query.operand(0);
  Prediction shape;
  for (const Int d : query.step.permutation(query.rank())) shape.emplace_back(query.shape()[d]);
  return shape;
}

Prediction shapes::reshaped(ShapeQuery& query) {
  Sizes wanted = query.step.sizes("shape");
  const auto rest = std::ranges::find(wanted, Size(-1));
  if (rest == wanted.end()) return known(wanted);
  *rest = 1;
  // Symbols on both sides cancel, and so must the numbers that divide.
  Sizes symbols;
  Int factor = 1;
  Int divisor = 1;
  for (const Size& size : query.shape()) {
    if (size.is_constant()) factor *= size.example();
    if (!size.is_constant()) symbols.push_back(size);
  }
  for (const Size& size : wanted) {
    const auto same = std::ranges::find(symbols, size);
    if (size.is_constant()) {
      divisor *= size.example();
    } else if (same != symbols.end()) {
      symbols.erase(same);
    } else {
      return {};
    }
  }
  *rest = factor % divisor == 0 ? program::product_of(symbols) * (factor / divisor)
                                : program::product_of(symbols) * factor / divisor;
  return known(wanted);
}

Prediction shapes::product(ShapeQuery& query) { return product_from(query, 0); }

Prediction shapes::added_product(ShapeQuery& query) {
  return broadcast_sizes(known(query.shape(), 0, 2) + Prediction(2, 1), product_from(query, 1));
}

Prediction shapes::offsets(ShapeQuery& query) {
  const program::Type& x = query.operand(0);
  const Int along = x.form.batch_dim() + (x.form.by_column() ? 1 : 0);
  return known(x.shape, 0, x.rank() - x.form.batch_dim()) +
         Prediction{x.shape[along] / x.form.block_along(along) + 1};
}

Prediction shapes::from_values(ShapeQuery& query) {
  query.follows_values = true;
  return {};
}

}  // namespace sievegrad::detail
