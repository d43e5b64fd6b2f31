// A program as an MLIR module. Between steps, each tensor has the encoding of its type. The
// exception is 2:4, to which MLIR cannot convert, so such a tensor may be held as CSR.

#include <sievegrad/core/detail/geometry.h>

#include "mlir_writer.h"

namespace sievegrad::detail::program {
namespace {

Ssa with_dims_permuted(MlirWriter& writer, const Ssa& x, const Dims& order, const Type& result) {
  const bool by_column = x.encoding.layout == sparse_csc;
  const Ssa source = x.is_sparse() && !by_column ? writer.converted(x, csr_encoding) : x;
  // The transpose of a CSR matrix is a CSC one with its entries in the same order.
  const Encoding encoding = !x.is_sparse() ? Encoding()
                            : by_column    ? csr_encoding
                                           : Encoding{sparse_csc};
  return writer.generic({{source, dims_below(x.rank())}},
                        {{x.dtype, result.shape, encoding}, order}, {}, first_element);
}

Lowered lower_permutation(const Call& call) {
  const auto& [writer, step, operands, result] = call;
  Lowered x = operands[0];
  const Dims order = step.permutation(result.rank());
  if (order == dims_below(result.rank())) return x;
  if (x.mask) x.mask = with_dims_permuted(writer, *x.mask, order, result);
  x.data = with_dims_permuted(writer, x.data, order, result);
  return x;
}

const Ssa& mask_in(const Call& call) {
  const std::optional<Ssa>& mask = call.operands[0].mask;
  if (!mask) call.writer.refuse("has no mask to read");
  return *mask;
}

Lowered lower_fill(const Call& call) {
  const Ssa& mask = mask_in(call);
  const Ssa& data = call.operands[0].data;
  if (call.result.is_sparse()) return {data};
  const DType dtype = call.result.dtype;
  check_computable(call.writer, dtype);
  const Sizes symbolic = call.step.sizes("fill");
  return {call.writer.pointwise({mask, data}, call.result.shape, dtype, [&](const Scalars& v) {
    const std::string fill = symbolic.empty()
                                 ? call.writer.constant(call.step.number("fill"), dtype)
                                 : call.writer.size_as(symbolic[0], dtype);
    return call.writer.apply("arith.select", {v[0], v[1], fill}, dtype);
  })};
}

Lowered lower_mask(const Call& call) {
  const Ssa& mask = call.operands[1].data;
  return where_present(call.writer, {call.operands[0], {mask, mask}}, call.result, first_element,
                       {});
}

Lowered lower_cast(const Call& call) {
  return {call.writer.cast(call.operands[0].data, call.result.dtype), call.operands[0].mask};
}

/// This serves for changes of layout too, since every result is converted to its own encoding.
Lowered unchanged(const Call& call) {
  if (call.step.name() == "to_sparse" && !call.result.has_count())
    call.writer.refuse("converts to 2:4");
  return call.operands[0];
}

/// The steps whose results may be views of their operands.
Lowerings conversion_lowerings() {
  return {// clang-format off
      {"contiguous", unchanged}, {"detach", unchanged}, {"tensor", unchanged},
      {"to", lower_cast}, {"to_dense", unchanged}, {"to_sparse", unchanged},
      {"t", lower_permutation}, {"transpose", lower_permutation}, {"permute", lower_permutation},
      {"as_masked_tensor", lower_mask}, {"masked_tensor", lower_mask}, {"to_tensor", lower_fill},
      {"get_data", [](const Call& call) { return Lowered{call.operands[0].data}; }},
      {"get_mask", [](const Call& call) { return Lowered{mask_in(call)}; }}};
  // clang-format on
}

class ModuleWriter {
 public:
  explicit ModuleWriter(const Graph& graph)
      : graph_(graph),
        lowered_(graph.values.size()),
        follows_mask_(graph.values.size()),
        is_alone_(graph.values.size()) {
    lowerings_.merge(elementwise_lowerings());
    lowerings_.merge(contraction_lowerings());
    lowerings_.emplace("clone", unchanged);
  }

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
    if (step.results.size() != 1 || step.results[0] == no_value)
      writer_.refuse("has no form in MLIR here");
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
    const auto found = lowerings_.find(step.name());
    if (found == lowerings_.end()) writer_.refuse("has no form in MLIR here");
    const Lowered result = found->second({writer_, step, operands, type});
    lowered_[id] = type.form.is_semi_structured() ? result : in_encoding(result, encoding);
    is_alone_[id] = !conversions_.contains(step.name());
    for (const ValueId operand : step.operands()) {
      if (!is_alone_[id]) is_alone_[operand] = false;
    }
  }

  const Lowerings conversions_ = conversion_lowerings();
  Lowerings lowerings_ = conversions_;
  const Graph& graph_;
  MlirWriter writer_;
  std::vector<Lowered> lowered_;
  /// Marks the sparse tensors whose patterns come from a mask. In MLIR they have the library's
  /// values, but may store different zeros.
  std::vector<bool> follows_mask_;
  /// Marks the steps' results that share their memory with no other tensor.
  std::vector<bool> is_alone_;
};

}  // namespace

std::string mlir_module(const Graph& graph) { return ModuleWriter(graph).write(); }

}  // namespace sievegrad::detail::program
