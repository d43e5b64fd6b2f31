// Reductions and products: the steps that sum over a loop.

#include <sievegrad/core/detail/geometry.h>

#include <cmath>

#include "mlir_writer.h"

namespace sievegrad::detail::program {
namespace {

/// Sums the products of the factors' elements over the loops that the result lacks.
Ssa contracted(MlirWriter& writer, const std::vector<Access>& factors, const Access& result) {
  const DType dtype = result.tensor.dtype;
  const bool is_real = is_floating_point(dtype);
  return writer.generic(factors, result, 0, [&](const Scalars& v) {
    const std::string term =
        factors.size() == 1
            ? v[0]
            : writer.apply(is_real ? "arith.mulf" : "arith.muli", {v[0], v[1]}, dtype);
    return writer.apply(is_real ? "arith.addf" : "arith.addi", {v.back(), term}, dtype);
  });
}

Ssa times_number(MlirWriter& writer, const Ssa& x, double factor) {
  if (factor == 1) return x;
  return writer.pointwise({x}, x.shape, x.dtype, [&](const Scalars& v) {
    return writer.apply("arith.mulf", {v[0], writer.constant(factor, x.dtype)}, x.dtype);
  });
}

Lowered sum_of(MlirWriter& writer, const Lowered& a, const Lowered& b, const Type& result) {
  const auto add = [&](const Scalars& v) { return writer.apply("arith.addf", v, result.dtype); };
  return where_present(writer, {a, b}, result, add, {true, true});
}

class Reducer {
 public:
  explicit Reducer(const Call& call) : call_(call), writer_(call.writer), x_(call.operands[0]) {
    const std::vector<bool> reduced = call.step.reduced_dims(x_.data.rank());
    for (Int d = 0; d < x_.data.rank(); ++d) {
      (reduced[d] ? term_sizes_ : kept_sizes_).push_back(x_.data.shape[d]);
      if (!reduced[d]) kept_.push_back(d);
    }
  }

  Ssa count() const {
    if (x_.mask) return sum(writer_.cast(*x_.mask, int64));
    return writer_.pointwise({}, kept_sizes_, int64, [&](const Scalars&) {
      std::string total = writer_.constant(1, int64);
      for (const Size& size : term_sizes_)
        total = writer_.apply("arith.muli", {total, writer_.size_as(size, int64)}, int64);
      return total;
    });
  }

  Ssa total() const { return sum(x_.data); }
  Ssa prod() const { return folded("arith.mulf", 1); }
  Ssa amax() const { return folded("arith.maximumf", -HUGE_VAL); }
  Ssa amin() const { return folded("arith.minimumf", HUGE_VAL); }

  Ssa mean() const {
    const DType dtype = x_.data.dtype;
    return writer_.pointwise({total(), count()}, kept_sizes_, dtype, [&](const Scalars& v) {
      return writer_.apply("arith.divf", {v[0], writer_.cast(v[1], int64, dtype)}, dtype);
    });
  }

  /// Puts the reduced dimensions back, if the step keeps them.
  Ssa shaped(const Ssa& x) const {
    if (call_.step.number("keepdim") == 0) return x;
    const Sizes& shape = call_.result.shape;
    return writer_.generic({{x, kept_}}, {{x.dtype, shape}, dims_below(std::ssize(shape))}, {},
                           first_element);
  }

 private:
  Ssa sum(const Ssa& terms) const {
    return contracted(writer_, {{terms, dims_below(terms.rank())}}, result(terms.dtype));
  }

  Ssa folded(std::string_view operation, double neutral) const {
    Ssa terms = x_.data;
    const DType dtype = terms.dtype;
    if (x_.mask) {
      const auto present = [&](const Scalars& v) {
        return writer_.apply("arith.select", {v[0], v[1], writer_.constant(neutral, dtype)}, dtype);
      };
      terms = writer_.pointwise({*x_.mask, terms}, terms.shape, dtype, present, {.left = true});
    }
    if (terms.is_sparse()) return folded_sparse(terms, operation, neutral);
    return writer_.generic({{terms, dims_below(terms.rank())}}, result(dtype), neutral,
                           [&](const Scalars& v) {
                             return writer_.apply(operation, {v[1], v[0]}, dtype);
                           });
  }

  /// Folds the stored entries, and then one zero where a plain tensor leaves some unstored.
  Ssa folded_sparse(const Ssa& x, std::string_view operation, double neutral) const {
    const DType dtype = x.dtype;
    // The sparsifier needs such a reduction in the innermost loop.
    const Ssa lines = writer_.converted(x, kept_ == Dims(1) ? Encoding{sparse_csc} : csr_encoding);
    Ssa stored = writer_.generic({{lines, {0, 1}}}, result(dtype), neutral, [&](const Scalars& v) {
      return writer_.stored_fold(operation, v, neutral, dtype);
    });
    if (x_.mask) return stored;
    const Ssa counts = sum(writer_.pointwise(
        {lines}, x.shape, int64, [&](const Scalars&) { return writer_.constant(1, int64); }));
    return writer_.pointwise({stored, counts, count()}, kept_sizes_, dtype, [&](const Scalars& v) {
      const std::string has_gaps = writer_.apply("arith.cmpi slt,", {v[1], v[2]}, int64);
      const std::string with_zero =
          writer_.apply(operation, {v[0], writer_.constant(0, dtype)}, dtype);
      return writer_.apply("arith.select", {has_gaps, with_zero, v[0]}, dtype);
    });
  }

  Access result(DType dtype) const { return {{dtype, kept_sizes_}, kept_}; }

  const Call& call_;
  MlirWriter& writer_;
  const Lowered& x_;
  Dims kept_;
  Sizes kept_sizes_, term_sizes_;
};

/// The loops of a b, or with `transposed` of a b^T. Those of the result come first.
struct ProductLoops {
  ProductLoops(const MlirWriter& writer, const Ssa& a, const Ssa& b, bool transposed) {
    if (a.rank() == 0 || b.rank() == 0) writer.refuse("has a factor without dimensions");
    const Int batch = std::max<Int>(b.rank() - 2, 0);
    if (batch > 0 && (a.rank() != b.rank() ||
                      !std::equal(b.shape.begin(), b.shape.end() - 2, a.shape.begin()))) {
      writer.refuse("broadcasts its left factor over a batch");
    }
    shape.assign(a.shape.begin(), a.shape.end() - 1);
    if (b.rank() > 1) shape.push_back(b.shape[b.rank() - (transposed ? 2 : 1)]);
    const Int inner = std::ssize(shape);
    left = joined(dims_below(a.rank() - 1), inner);
    right = joined(dims_below(batch), b.rank() == 1 ? Dims(inner)
                                      : transposed  ? Dims{inner - 1, inner}
                                                    : Dims{inner, inner - 1});
  }

  Access result(DType dtype, const Encoding& encoding = {}) const {
    return {{dtype, shape, encoding}, dims_below(std::ssize(shape))};
  }

  Sizes shape;
  Dims left, right;
};

/// The result is sparse if both factors are. One factor may be left out, and then counts as ones.
Ssa multiplied(MlirWriter& writer, std::vector<Access> factors, const ProductLoops& loops) {
  const auto is_sparse = [](const Access& x) { return x.tensor.is_sparse(); };
  const bool are_sparse = std::ranges::count_if(factors, is_sparse) == 2;
  for (auto& [x, along] : factors) {
    // The sparsifier reads 2:4 only with its groups in the innermost loop.
    const bool reads_across = x.encoding.layout == sparse_semi_structured && along[0] > along[1];
    if (are_sparse || reads_across) x = writer.converted(x, csr_encoding);
  }
  return contracted(writer, factors,
                    loops.result(factors[0].tensor.dtype, are_sparse ? csr_encoding : Encoding()));
}

Lowered matrix_product(MlirWriter& writer, const Lowered& a, const Lowered& b, bool transposed) {
  const ProductLoops loops(writer, a.data, b.data, transposed);
  const Ssa data = multiplied(writer, {{a.data, loops.left}, {b.data, loops.right}}, loops);
  std::vector<Access> present;
  if (a.mask) present.push_back({writer.cast(*a.mask, int64), loops.left});
  if (b.mask) present.push_back({writer.cast(*b.mask, int64), loops.right});
  if (present.empty()) return {data};
  if (data.is_sparse()) writer.refuse("multiplies two sparse tensors, with a mask");
  return {data, writer.cast(multiplied(writer, present, loops), boolean)};
}

Ssa sampled(MlirWriter& writer, const Ssa& pattern, const Ssa& a, const Ssa& b) {
  const DType dtype = a.dtype;
  const bool has_cells = pattern.has_blocks() || pattern.encoding.layout == sparse_semi_structured;
  const Ssa entries = has_cells ? writer.converted(pattern, csr_encoding) : pattern;
  const Ssa ones = writer.pointwise({entries}, entries.shape, dtype,
                                    [&](const Scalars&) { return writer.constant(1, dtype); });
  return writer.generic({{ones, {0, 1}}, {a, {0, 2}}, {b, {2, 1}}},
                        {{dtype, ones.shape, ones.encoding}, {0, 1}}, {}, [&](const Scalars& v) {
                          const std::string term = writer.apply("arith.mulf", {v[1], v[2]}, dtype);
                          return writer.apply(
                              "arith.addf", {v[3], writer.apply("arith.mulf", {v[0], term}, dtype)},
                              dtype);
                        });
}

Lowered lower_count(const Call& call) {
  const Reducer reducer(call);
  return {reducer.shaped(reducer.count())};
}

Lowering reduction(Ssa (Reducer::*reduce)() const) {
  return [reduce](const Call& call) {
    const Reducer reducer(call);
    check_computable(call.writer, call.result.dtype);
    Lowered lowered{reducer.shaped((reducer.*reduce)())};
    if (!call.result.is_masked) return lowered;
    lowered.mask = reducer.shaped(call.writer.cast(reducer.count(), boolean));
    return where_present(call.writer, {lowered}, call.result, first_element, {});
  };
}

Lowered lower_product(const Call& call) {
  const auto& [writer, step, operands, result] = call;
  check_computable(writer, result.dtype);
  if (const Argument* reduce = step.find("reduce");
      reduce != nullptr && std::get<std::string>(reduce->given) != "sum")
    writer.refuse("does not sum its terms");
  const Lowered product = matrix_product(writer, operands[0], operands[1], step.name() == "linear");
  return operands.size() > 2 ? sum_of(writer, product, operands[2], result) : product;
}

Lowered lower_added_product(const Call& call) {
  const auto& [writer, step, operands, result] = call;
  check_computable(writer, result.dtype);
  if (step.find("out") != nullptr) writer.refuse("writes in place");
  const bool is_sampled = step.name() != "addmm";
  if (is_sampled && result.is_masked) writer.refuse("is masked");
  Lowered product =
      is_sampled ? Lowered{sampled(writer, operands[0].data, operands[1].data, operands[2].data)}
                 : matrix_product(writer, operands[1], operands[2], false);
  product.data = times_number(writer, product.data, step.number("alpha"));
  Lowered term = operands[0];
  const double beta = step.number("beta");
  if (beta == 0 && is_sampled) return product;
  // A beta of 0 reads no values, not even a NaN.
  const auto zero = [&](const Scalars&) { return call.writer.constant(0, call.result.dtype); };
  term.data = beta != 0 ? times_number(writer, term.data, beta)
                        : writer.pointwise({term.data}, term.data.shape, result.dtype, zero);
  return sum_of(writer, product, term, result);
}

}  // namespace

Lowerings contraction_lowerings() {
  return {// clang-format off
      {"sum", reduction(&Reducer::total)}, {"mean", reduction(&Reducer::mean)},
      {"amax", reduction(&Reducer::amax)}, {"amin", reduction(&Reducer::amin)},
      {"prod", reduction(&Reducer::prod)}, {"count", lower_count},
      {"matmul", lower_product}, {"bmm", lower_product}, {"addmm", lower_added_product},
      {"linear", lower_product}, {"sparse.mm", lower_product},
      {"sparse.sampled_addmm", lower_added_product}};
  // clang-format on
}

}  // namespace sievegrad::detail::program
