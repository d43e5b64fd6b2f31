// A program as an MLIR module. Between steps a tensor has its type's encoding, but for 2:4: MLIR
// cannot convert to that, so there it may be CSR.

#include <sievegrad/core/detail/geometry.h>

#include "mlir_writer.h"

namespace sievegrad::detail::program {
namespace {

Ssa with_dims_permuted(MlirWriter& writer, const Ssa& x, const Dims& order, const Type& result) {
  const bool by_column = x.encoding.layout == sparse_csc;
  const Ssa source = x.is_sparse() && !by_column ? writer.converted(x, csr_encoding) : x;
  // The transpose of rows is columns in the same order.
  const Encoding encoding = !x.is_sparse() ? Encoding()
                            : by_column    ? csr_encoding
                                           : Encoding{sparse_csc};
  return writer.generic({{source, dims_below(x.rank())}},
                        {{x.dtype, result.shape, encoding}, order}, {},
                        [](const Scalars& v) { return v[0]; });
}

std::optional<Lowered> lower_conversion(MlirWriter& writer, const Step& step,
                                        const std::vector<Lowered>& operands, const Type& result) {
  if (operands.empty()) return {};
  Lowered x = operands[0];
  const auto first = [](const Scalars& v) { return v[0]; };
  if (step.name() == "to_sparse" && !result.has_count()) writer.refuse("converts to 2:4");
  if (step.is_any_of("clone contiguous detach tensor to_dense to_sparse")) return x;
  if (step.name() == "to") return Lowered{writer.cast(x.data, result.dtype), x.mask};
  if (step.name() == "get_data") return Lowered{x.data};
  if (step.name() == "get_mask" && x.mask) return Lowered{*x.mask};
  if (step.name() == "to_tensor" && x.mask) {
    if (result.is_sparse()) return Lowered{x.data};
    check_computable(writer, result.dtype);
    const Sizes symbolic = step.sizes("fill");
    return Lowered{
        writer.pointwise({*x.mask, x.data}, result.shape, result.dtype, [&](const Scalars& v) {
          const std::string fill = symbolic.empty()
                                       ? writer.constant(step.number("fill"), result.dtype)
                                       : writer.size_as(symbolic[0], result.dtype);
          return writer.apply("arith.select", {v[0], v[1], fill}, result.dtype);
        })};
  }
  if (step.is_any_of("as_masked_tensor masked_tensor")) {
    return where_present(writer, {x, {operands[1].data, operands[1].data}}, result, first, {});
  }
  if (step.is_any_of("t transpose permute")) {
    const Dims order = step.permutation(result.rank());
    if (order == dims_below(result.rank())) return x;
    if (x.mask) x.mask = with_dims_permuted(writer, *x.mask, order, result);
    x.data = with_dims_permuted(writer, x.data, order, result);
    return x;
  }
  return {};
}

class ModuleWriter {
 public:
  explicit ModuleWriter(const Graph& graph)
      : graph_(graph),
        lowered_(graph.values.size()),
        follows_mask_(graph.values.size()),
        is_alone_(graph.values.size()) {}

  std::string write() {
    for (const Condition& condition : graph_.conditions) {
      writer_.comment("Assumes " + to_string(condition));
    }
    for (const ValueId id : graph_.inputs) {
      const Type& type = at_boundary(id);
      lowered_[id].data = writer_.argument(type.dtype, type);
      if (type.is_masked) lowered_[id].mask = writer_.argument(boolean, type);
    }
    for (const Step& step : graph_.steps) lower(step);
    std::vector<Ssa> results;
    for (const ValueId id : graph_.outputs) {
      const auto [data, mask] = in_encoding(lowered_[id], writer_.encoding_of(at_boundary(id)));
      results.push_back(data);
      if (mask) results.push_back(*mask);
    }
    return writer_.finish(results);
  }

 private:
  const Type& at_boundary(ValueId id) {
    writer_.subject = graph_.values[id].name;
    if (graph_.type(id).form.groups_by_column) writer_.refuse("is the transpose of a 2:4 matrix");
    return graph_.type(id);
  }

  Lowered in_encoding(Lowered x, const Encoding& encoding) {
    x.data = writer_.converted(x.data, encoding);
    if (x.mask) x.mask = writer_.converted(*x.mask, encoding);
    return x;
  }

  /// A write over the whole of a strided result that nothing else can see, as by an activation with
  /// `inplace`, only gives that result another value.
  bool lower_overwrite(const Step& step) {
    if (step.name() != "copy_") return false;
    const std::vector<ValueId> operands = step.operands();
    const Type& type = graph_.type(operands[0]);
    if (!is_alone_[operands[0]] || type.is_sparse() || type.is_masked ||
        to_string(type) != to_string(graph_.type(operands[1]))) {
      return false;
    }
    lowered_[operands[0]] = lowered_[operands[1]];
    lowered_[step.results[0]] = lowered_[operands[1]];
    is_alone_[step.results[0]] = true;
    return true;
  }

  void lower(const Step& step) {
    writer_.subject = call_text(graph_, step) + at_place(step.place);
    if (step.results.size() != 1) writer_.refuse("has no form in MLIR here");
    writer_.comment(call_text(graph_, step));
    if (lower_overwrite(step)) return;
    const ValueId id = step.results[0];
    const Type& type = graph_.type(id);
    const Encoding encoding = writer_.encoding_of(type);
    std::vector<Lowered> operands;
    for (const ValueId operand : step.operands()) {
      operands.push_back(lowered_[operand]);
      if (type.is_sparse() && (type.is_masked || follows_mask_[operand])) follows_mask_[id] = true;
    }
    if (step.name() == "sparse.sampled_addmm" && follows_mask_[id])
      writer_.refuse("samples on the pattern of a masked tensor");
    for (Lowering* family : {lower_conversion, lower_elementwise, lower_reduction, lower_product}) {
      if (const std::optional<Lowered> result = family(writer_, step, operands, type)) {
        lowered_[id] = type.form.is_semi_structured() ? *result : in_encoding(*result, encoding);
        // Conversions may give views.
        is_alone_[id] = family != lower_conversion || step.name() == "clone";
        for (const ValueId operand : step.operands()) {
          if (!is_alone_[id]) is_alone_[operand] = false;
        }
        return;
      }
    }
    writer_.refuse("has no form in MLIR here");
  }

  const Graph& graph_;
  MlirWriter writer_;
  std::vector<Lowered> lowered_;
  /// Such a tensor has our values, but may store other zeros.
  std::vector<bool> follows_mask_;
  /// Such a tensor is a step's result, and shares its memory with no other.
  std::vector<bool> is_alone_;
};

}  // namespace

std::string mlir_module(const Graph& graph) { return ModuleWriter(graph).write(); }

}  // namespace sievegrad::detail::program
