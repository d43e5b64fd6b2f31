#include "shape_rules.h"

#include <sievegrad/core/detail/geometry.h>

namespace sievegrad::detail::program {
namespace {

/// These keep the shape and the pattern of their first operand.
constexpr std::string_view on_stored_values =
    "neg abs sign floor ceil trunc round square relu exp expm1 log log1p sqrt rsqrt reciprocal sin "
    "cos tan asin atan sinh cosh asinh atanh tanh sigmoid erf gelu leaky_relu silu clamp "
    "nan_to_num dropout to clone contiguous detach requires_grad_ with_values get_data get_mask "
    "to_tensor sparse.softmax sparse.log_softmax empty_like zeros_like ones_like full_like "
    "rand_like randn_like add_ sub_ mul_ div_ copy_ fill_ index_put_";

constexpr std::string_view shaped_as_first =
    "to_dense to_sparse sparse.to_sparse_semi_structured sparse_mask as_masked_tensor "
    "masked_tensor forward_fill logical_not isnan isinf isfinite softmax log_softmax cumsum "
    "layer_norm batch_norm normalize tril triu flip roll sort argsort scatter scatter_add "
    "scatter_reduce index_add index_put linalg.inv multi_head_attention";

constexpr std::string_view broadcasting =
    "add sub mul div floor_divide remainder pow maximum minimum eq ne lt le gt ge logical_and "
    "logical_or where";

constexpr std::string_view reducing =
    "count sum mean norm vector_norm prod amax amin logsumexp any all argmax argmin median "
    "argmedian var stddev max min";

/// These treat the items of a batch alike.
constexpr std::string_view batched =
    "conv1d conv2d max_pool1d max_pool2d avg_pool1d avg_pool2d adaptive_avg_pool1d "
    "adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d gru_cell lstm_cell";

constexpr std::string_view given_a_shape =
    "empty zeros ones full rand randn randint from_parts sparse.random sparse_coo_tensor "
    "sparse_csr_tensor sparse_csc_tensor sparse_bsr_tensor sparse_bsc_tensor "
    "sparse_compressed_tensor sparse.empty sparse.diags";

constexpr std::string_view giving_parts =
    "values flat_values indices crow_indices col_indices ccol_indices row_indices to_parts";

/// From `first` on, and without the last `dropped`.
Prediction known(const Sizes& sizes, Int first = 0, Int dropped = 0) {
  return {sizes.begin() + first, sizes.begin() + std::max(std::ssize(sizes) - dropped, first)};
}

Prediction operator+(Prediction first, const Prediction& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool are_constant(const Sizes& sizes) { return std::ranges::all_of(sizes, &Size::is_constant); }

Prediction broadcast(Prediction a, Prediction b) {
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

class ShapeRules {
 public:
  ShapeRules(const Graph& graph, const Step& step, std::size_t result, const Type& traced)
      : graph_(graph), step_(step), operands_(step.operands()), result_(result), traced_(traced) {}

  /// Of another length than the result's rank, if there is no rule.
  Prediction predict() const {
    if (is(giving_parts) && operand(0).is_sparse()) return of_part();
    if (is("nonzero")) return {{}, operand(0).rank()};
    if (follows_values()) return {};
    if (has_constant_arguments()) return known(traced_.shape);
    if (is(given_a_shape)) return known(step_.sizes(step_.find("shape") ? "shape" : "size"));
    if (is("arange")) return of_arange();
    if (is("randperm")) return known(step_.sizes("count"));
    if (is("sliding_window_mask global_token_mask")) return Prediction(2, step_.sizes("length")[0]);
    if (is("causal_mask"))
      return {step_.sizes("queries")[0], step_.sizes(step_.find("keys") ? "keys" : "queries")[0]};
    if (operands_.empty()) return {};
    const Sizes& shape = operand(0).shape;
    if (is(on_stored_values) || is(shaped_as_first) || is("to_parts")) return known(shape);
    if (is("flat_values")) return {operand(0).nnz()};
    if (is(broadcasting)) return of_broadcast();
    if (is(reducing)) return of_reduction();
    if (is("one_hot")) return known(shape) + known(step_.sizes("num_classes"));
    if (is(batched) && (is("gru_cell lstm_cell") || has_constant_arguments(1)) &&
        are_constant({shape.begin() + 1, shape.end()}) && operand(0).rank() == traced_.rank()) {
      return Prediction{shape[0]} + known(traced_.shape, 1);
    }
    return is("matmul bmm sparse.mm addmm linear sparse.sampled_addmm") ? of_product()
                                                                        : of_rearrangement();
  }

 private:
  bool is(std::string_view names) const { return step_.is_any_of(names); }
  const Type& operand(std::size_t i) const { return graph_.type(operands_[i]); }
  Int dim(std::string_view name, Int rank) const {
    return wrap_dim(step_.sizes(name)[0].example(), std::max<Int>(rank, 1));
  }

  bool follows_values() const {
    const auto is_mask = [&](ValueId id) { return graph_.type(id).dtype == boolean; };
    return is("unique bincount") || (is("one_hot") && step_.find("num_classes") == nullptr) ||
           (is("repeat_interleave") && operands_.size() > 1) ||
           (is("index") && std::any_of(operands_.begin() + 1, operands_.end(), is_mask));
  }

  bool has_constant_arguments(Int first_operand = 0) const {
    return std::all_of(operands_.begin() + first_operand, operands_.end(),
                       [&](ValueId id) { return are_constant(graph_.type(id).shape); }) &&
           std::ranges::all_of(step_.arguments, are_constant, &Argument::sizes);
  }

  Prediction of_part() const {
    const Type& x = operand(0);
    const Form& form = x.form;
    if (is("flat_values")) return {x.nnz()};
    const bool is_flat = is("to_parts");
    const std::size_t index_arrays = form.is_compressed() && x.has_count() ? 2 : 1;
    if (is_flat && result_ >= index_arrays) return Prediction{x.cells()} + known(x.cell());
    if (!x.has_count()) return are_constant(x.shape) ? known(traced_.shape) : Prediction();
    if (!form.is_compressed() && !is("values")) return {form.grid_rank(), x.stored};
    const Prediction batch = known(x.shape, 0, x.rank() - form.batch_dim());
    if (is("crow_indices ccol_indices") || (is_flat && result_ == 0)) {
      const Int along = form.batch_dim() + (form.by_column() ? 1 : 0);
      return batch + Prediction{x.shape[along] / form.block_along(along) + 1};
    }
    const Prediction listed =
        is_flat || batch.empty() ? Prediction{x.stored} : batch + Prediction(1);
    return is("values") ? listed + known(x.cell()) : listed;
  }

  Prediction of_arange() const {
    const bool counts_from_zero = step_.sizes("start").empty() && step_.number("start") == 0 &&
                                  step_.sizes("step").empty() && step_.number("step") == 1;
    return counts_from_zero ? known(step_.sizes("end")) : Prediction();
  }

  Prediction of_broadcast() const {
    Prediction shape;
    for (const ValueId id : operands_) shape = broadcast(shape, known(graph_.type(id).shape));
    return shape;
  }

  Prediction of_reduction() const {
    const std::vector<bool> reduced = step_.reduced_dims(operand(0).rank());
    Prediction shape;
    for (std::size_t d = 0; d < reduced.size(); ++d) {
      if (!reduced[d] || step_.number("keepdim") != 0)
        shape.emplace_back(reduced[d] ? 1 : operand(0).shape[d]);
    }
    return shape;
  }

  Prediction of_product() const {
    const std::size_t first = is("addmm sparse.sampled_addmm") ? 1 : 0;
    const Sizes& a = operand(first).shape;
    const Sizes& b = operand(first + 1).shape;
    if (is("linear")) return known(a, 0, 1) + Prediction{b[0]};
    Prediction shape = broadcast(known(a, 0, 2), known(b, 0, 2));
    if (a.size() > 1) shape.emplace_back(a[a.size() - 2]);
    if (b.size() > 1) shape.emplace_back(b.back());
    return first == 0 ? shape : broadcast(known(operand(0).shape, 0, 2) + Prediction(2, 1), shape);
  }

  Prediction of_rearrangement() const {
    const Sizes& given = operand(0).shape;
    const Int rank = operand(0).rank();
    Prediction shape = known(given);
    if (is("t transpose permute")) {
      std::ranges::transform(step_.permutation(rank), shape.begin(),
                             [&](Int d) { return given[d]; });
    } else if (is("unsqueeze stack")) {
      shape.insert(shape.begin() + dim("dim", rank + 1), std::ssize(operands_));
    } else if (is("select unbind squeeze") && step_.find("dim") && traced_.rank() < rank) {
      shape.erase(shape.begin() + dim("dim", rank));
    } else if (is("flatten") && rank > 0) {
      const Int first = dim("start_dim", rank);
      const Int end = dim("end_dim", rank) + 1;
      shape = known(given, 0, rank - first) +
              Prediction{product_of({given.begin() + first, given.begin() + end})} +
              known(given, end);
    } else if (is("cat")) {
      const Int along = dim("dim", rank);
      Size length;
      for (const ValueId id : operands_) length = length + graph_.type(id).shape[along];
      shape[along] = length;
    } else if (is("index_select")) {
      shape[dim("dim", rank)] = product_of(operand(1).shape);
    } else if (is("narrow")) {
      shape[dim("dim", rank)] = step_.sizes("length")[0];
    } else if (is("slice split split_with_sizes chunk topk") && traced_.rank() == rank) {
      const Int along = dim("dim", rank);
      const bool is_fixed = given[along].is_constant() &&
                            std::ranges::all_of(step_.arguments, are_constant, &Argument::sizes);
      shape[along] = is_fixed ? std::optional(traced_.shape[along]) : std::nullopt;
    } else {
      return is("reshape view") ? of_reshape()
             : is("expand")     ? of_expand()
             : is("index")      ? of_index()
             : is("gather")     ? known(operand(1).shape)
             : is("embedding")  ? shape + Prediction{operand(1).shape[1]}
                                : Prediction();
    }
    return shape;
  }

  Prediction of_reshape() const {
    Sizes wanted = step_.sizes("shape");
    const auto rest = std::ranges::find(wanted, Size(-1));
    if (rest == wanted.end()) return known(wanted);
    *rest = 1;
    // Symbols on both sides cancel, and so must the numbers that divide.
    Sizes symbols;
    Int factor = 1;
    Int divisor = 1;
    for (const Size& size : operand(0).shape) {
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
    *rest = factor % divisor == 0 ? product_of(symbols) * (factor / divisor)
                                  : product_of(symbols) * factor / divisor;
    return known(wanted);
  }

  Prediction of_expand() const {
    Sizes wanted = step_.sizes("shape");
    const Sizes& given = operand(0).shape;
    for (std::size_t back = 1; back <= given.size(); ++back) {
      if (Size& size = wanted[wanted.size() - back]; size == -1) size = given[given.size() - back];
    }
    return known(wanted);
  }

  Prediction of_index() const {
    const Sizes& given = operand(0).shape;
    if (const Argument* arrays = step_.find("indices"); arrays != nullptr) {
      return arrays->values.size() == 1 ? known(operand(1).shape) + known(given, 1) : Prediction();
    }
    Prediction shape;
    Int d = 0;
    for (auto index = step_.arguments.begin() + 1; index != step_.arguments.end(); ++index, ++d) {
      if (index->name == "position") continue;
      const bool is_whole = index->sizes == Sizes{0, INT64_MAX, 1};
      const bool is_fixed = given[d].is_constant() && are_constant(index->sizes);
      shape.push_back(is_whole   ? given[d]
                      : is_fixed ? std::optional(traced_.shape[shape.size()])
                                 : std::nullopt);
    }
    return shape + known(given, d);
  }

  const Graph& graph_;
  const Step& step_;
  std::vector<ValueId> operands_;
  std::size_t result_;
  const Type& traced_;
};

}  // namespace

Prediction predict_shape(const Graph& graph, const Step& step, std::size_t result,
                         const Type& traced) {
  const bool is_weights = step.name == "multi_head_attention" && result > 0;
  Prediction shape = is_weights ? Prediction() : ShapeRules(graph, step, result, traced).predict();
  if (std::ssize(shape) != traced.rank()) return Prediction(traced.rank());
  for (Int d = 0; d < traced.rank(); ++d) {
    std::optional<Size>& size = shape[d];
    if (size && size->example() != traced.form.shape[d]) size.reset();
  }
  return shape;
}

ValueId count_source(const Graph& graph, const Step& step, const Type& traced) {
  const std::vector<ValueId> operands = step.operands();
  ValueId source = no_value;
  if (step.is_any_of(on_stored_values) || step.is_any_of("t transpose") ||
      (step.is_any_of("mul div pow") && operands.size() == 1) ||
      (step.name == "sparse.sampled_addmm" && traced.rank() == 2)) {
    source = operands[0];
  } else if (step.name == "sparse_mask") {
    source = operands[1];
  }
  if (source == no_value) return source;
  const Type& type = graph.type(source);
  const bool has_same_cells =
      type.has_count() && type.form.has_blocks() == traced.form.has_blocks() &&
      (traced.rank() == 2 ? type.form.dense_dim == 0 : step.name != "transpose");
  return has_same_cells && type.stored.example() == traced.stored.example() ? source : no_value;
}

std::optional<std::pair<Size, Size>> inner_sizes(const Graph& graph, const Step& step) {
  const std::size_t first = step.is_any_of("addmm sparse.sampled_addmm") ? 1 : 0;
  if (first == 0 && !step.is_any_of("matmul bmm sparse.mm linear")) return {};
  const std::vector<ValueId> operands = step.operands();
  const Sizes& right = graph.type(operands[first + 1]).shape;
  const bool is_last = right.size() == 1 || step.name == "linear";
  return std::pair(graph.type(operands[first]).shape.back(),
                   right[right.size() - (is_last ? 1 : 2)]);
}

}  // namespace sievegrad::detail::program
