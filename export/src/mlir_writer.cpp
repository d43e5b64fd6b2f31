#include "mlir_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>

#include <bit>
#include <cmath>

namespace sievegrad::detail::program {
namespace {

std::string_view element_type(DType dtype) { return info_of(dtype).mlir_name; }

std::string encoding_text(const Encoding& encoding) {
  const Form form{encoding.layout};
  const Shape& block = encoding.blocksize;
  const int outer = form.by_column() ? 1 : 0;
  const int inner = 1 - outer;
  if (form.is_semi_structured()) {
    return "(d0 : dense, d1 floordiv 4 : dense, d1 mod 4 : structured[2, 4]), crdWidth = 8";
  }
  const std::string levels =
      !form.is_compressed() ? "d0 : compressed(nonunique), d1 : singleton(soa)"
      : !form.has_blocks()
          ? fmt::format("d{} : dense, d{} : compressed", outer, inner)
          : fmt::format(
                "d{} floordiv {} : dense, d{} floordiv {} : compressed, d0 mod {} : dense, "
                "d1 mod {} : dense",
                outer, block[outer], inner, block[inner], block[0], block[1]);
  return fmt::format("({0}), posWidth = {1}, crdWidth = {1}", levels,
                     8 * element_size(encoding.index_dtype));
}

std::string loop_list(const Dims& loops) {
  Scalars names;
  for (const Int loop : loops) names.push_back(loop < 0 ? "0" : fmt::format("d{}", loop));
  return fmt::format("({})", fmt::join(names, ", "));
}

}  // namespace

void check_computable(const MlirWriter& writer, DType dtype) {
  if (dtype != float32 && dtype != float64) {
    writer.refuse(fmt::format("computes in {}, not float32 or float64", to_string(dtype)));
  }
}

void MlirWriter::refuse(std::string_view reason) const {
  fail<ExportError>("to_mlir: {} {}. Move it out of the exported function, or convert first.",
                    subject, reason);
}

Encoding MlirWriter::encoding_of(const Type& type) const {
  if (!type.is_sparse()) return {};
  if (type.rank() != 2 || type.form.dense_dim != 0) {
    refuse(fmt::format("has the type {}, and sparse tensors must be matrices", to_string(type)));
  }
  // The sparsifier fails on blocks that are cut along one dimension only, or transposes them.
  const bool is_thin = std::ranges::min(type.form.blocksize) == 1;
  const Form form = is_thin ? type.form.without_blocks() : type.form;
  return {form.layout, form.has_blocks() ? form.blocksize : Shape(),
          type.has_count() ? form.index_dtype : int64};
}

std::string MlirWriter::fresh_name() { return fmt::format("%{}", names_++); }

void MlirWriter::line(const std::string& text) {
  body_.append(2 * depth_, ' ').append(text).push_back('\n');
}

std::string MlirWriter::define(const std::string& text) {
  std::string name = fresh_name();
  line(fmt::format("{} = {}", name, text));
  return name;
}

std::string MlirWriter::define_first(const std::string& text) {
  std::string name = fresh_name();
  sizes_ += fmt::format("  {} = {}\n", name, text);
  return name;
}

void MlirWriter::comment(const std::string& text) {
  std::string one_line = text;
  std::ranges::replace_if(
      one_line, [](unsigned char c) { return c < ' '; }, ' ');
  line(fmt::format("// {}", one_line));
}

std::string MlirWriter::type_of(const Ssa& x) {
  std::string text = "tensor<";
  for (const Size& size : x.shape) text += size.is_constant() ? size.text() + 'x' : "?x";
  text += element_type(x.dtype);
  if (!x.is_sparse()) return text + '>';
  const auto position = std::ranges::find(encodings_, x.encoding) - encodings_.begin();
  const std::string alias = fmt::format("#{}{}", to_string(x.encoding.layout), position);
  if (position == std::ssize(encodings_)) {
    encodings_.push_back(x.encoding);
    preamble_ += fmt::format("{} = #sparse_tensor.encoding<{{ map = (d0, d1) -> {} }}>\n", alias,
                             encoding_text(x.encoding));
  }
  return fmt::format("{}, {}>", text, alias);
}

Ssa MlirWriter::argument(DType dtype, const Type& type) {
  const Ssa& x = arguments_.emplace_back(
      Ssa{dtype, type.shape, encoding_of(type), fmt::format("%arg{}", arguments_.size())});
  for (Int d = 0; d < x.rank(); ++d) {
    if (x.shape[d].is_constant() || indices_.contains(x.shape[d].text())) continue;
    indices_[x.shape[d].text()] =
        define_first(fmt::format("tensor.dim {}, {} : {}", x.name, index_of(d), type_of(x)));
  }
  if (type.has_count()) counted_.try_emplace(type.stored.text(), x, type.form.cell_size());
  return x;
}

std::string MlirWriter::finish(const std::vector<Ssa>& results) {
  Scalars parameters, names, types;
  for (const Ssa& x : arguments_) parameters.push_back(fmt::format("{}: {}", x.name, type_of(x)));
  for (const Ssa& x : results) {
    names.push_back(x.name);
    types.push_back(type_of(x));
  }
  line(results.empty()
           ? "return"
           : fmt::format("return {} : {}", fmt::join(names, ", "), fmt::join(types, ", ")));
  return fmt::format("{}\nfunc.func @forward({}) -> ({}) {{\n{}}}\n", preamble_,
                     fmt::join(parameters, ", "), fmt::join(types, ", "), sizes_ + body_);
}

std::string MlirWriter::apply(std::string_view operation, const Scalars& operands, DType dtype) {
  return define(
      fmt::format("{} {} : {}", operation, fmt::join(operands, ", "), element_type(dtype)));
}

std::string MlirWriter::constant(double value, DType dtype) {
  const auto narrow = static_cast<float>(value);
  std::string text = fmt::format("{:#}", value);
  if (!is_floating_point(dtype)) {
    text = fmt::format("{:.0f}", value);
  } else if (dtype == float32 && !std::isfinite(narrow)) {
    text = fmt::format("{:#x}", std::bit_cast<std::uint32_t>(narrow));
  } else if (!std::isfinite(value)) {
    text = fmt::format("{:#x}", std::bit_cast<std::uint64_t>(value));
  }
  return apply("arith.constant", {text}, dtype);
}

std::string MlirWriter::index_of(const Size& size) {
  if (const auto found = indices_.find(size.text()); found != indices_.end()) return found->second;
  const auto combined = [&](char op, const std::string& left, const std::string& right) {
    const std::map<char, const char*> names{
        {'+', "addi"}, {'-', "subi"}, {'*', "muli"}, {'/', "floordivsi"}};
    return define_first(fmt::format("arith.{} {}, {} : index", names.at(op), left, right));
  };
  std::string name;
  if (size.is_constant()) {
    name = define_first(fmt::format("arith.constant {} : index", size.text()));
  } else if (const auto found = counted_.find(size.text()); found != counted_.end()) {
    const auto& [x, cell_size] = found->second;
    name = define_first(fmt::format("sparse_tensor.number_of_entries {} : {}", x.name, type_of(x)));
    if (cell_size > 1) name = combined('/', name, index_of(cell_size));
  } else if (size.op() == '%') {
    const std::string left = index_of(size.left());
    name = combined('-', left, index_of(size.left() / size.right() * size.right()));
  } else if (size.is_formula()) {
    const std::string left = index_of(size.left());
    name = combined(size.op(), left, index_of(size.right()));
  } else {
    refuse(fmt::format("needs {}, which is no size or stored count of an input", size.text()));
  }
  return indices_[size.text()] = name;
}

std::string MlirWriter::size_as(const Size& size, DType dtype) {
  return cast(define_first(fmt::format("arith.index_cast {} : index to i64", index_of(size))),
              int64, dtype);
}

std::string MlirWriter::cast(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (from != boolean && from != int32 && from != int64) check_computable(*this, from);
  if (to == boolean) {
    return apply(is_floating_point(from) ? "arith.cmpf une," : "arith.cmpi ne,",
                 {value, constant(0, from)}, from);
  }
  if (from != boolean || to != int64) check_computable(*this, to);
  const char* operation = to == int64                ? "extui"
                          : from == boolean          ? "uitofp"
                          : !is_floating_point(from) ? "sitofp"
                          : to == float64            ? "extf"
                                                     : "truncf";
  return define(fmt::format("arith.{} {} : {} to {}", operation, value, element_type(from),
                            element_type(to)));
}

Ssa MlirWriter::cast(const Ssa& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return pointwise({x}, x.shape, dtype,
                   [&](const Scalars& v) { return cast(v[0], x.dtype, dtype); });
}

// A function of its own keeps the sparsifier from folding a conversion into the step before it,
// which changes the pattern, and fails for blocks.
Ssa MlirWriter::converted(const Ssa& x, const Encoding& encoding) {
  if (x.encoding == encoding) return x;
  if (encoding.layout == sparse_semi_structured) refuse("converts to 2:4, which MLIR does not pad");
  Ssa result{x.dtype, x.shape, encoding};
  const std::string from = type_of(x);
  const std::string to = type_of(result);
  const auto [entry, is_new] = conversions_.try_emplace(
      fmt::format("({}) -> {}", from, to), fmt::format("@convert{}", conversions_.size()));
  if (is_new) {
    preamble_ += fmt::format(
        "func.func private {0}(%x: {1}) -> {2} {{\n  %y = sparse_tensor.convert %x : {1} to {2}\n"
        "  return %y : {2}\n}}\n",
        entry->second, from, to);
  }
  result.name = define(fmt::format("func.call {}({}) : {}", entry->second, x.name, entry->first));
  return result;
}

Scalars MlirWriter::open_block(const std::vector<DType>& dtypes) {
  Scalars names, declared;
  for (const DType dtype : dtypes) {
    declared.push_back(
        fmt::format("{}: {}", names.emplace_back(fresh_name()), element_type(dtype)));
  }
  line(fmt::format("^bb0({}):", fmt::join(declared, ", ")));
  ++depth_;
  return names;
}

std::string MlirWriter::stored_fold(std::string_view operation, const Scalars& operands,
                                    double neutral, DType dtype) {
  std::string name =
      apply("sparse_tensor.reduce", {operands[0], operands[1], constant(neutral, dtype)}, dtype);
  line("{");
  const std::string folded = apply(operation, open_block({dtype, dtype}), dtype);
  line(fmt::format("sparse_tensor.yield {} : {}", folded, element_type(dtype)));
  --depth_;
  line("}");
  return name;
}

Ssa MlirWriter::generic(const std::vector<Access>& inputs, const Access& result,
                        std::optional<double> initial, const Formula& formula) {
  Ssa out = result.tensor;
  const std::string type = type_of(out);
  Scalars sizes;
  for (const Size& size : out.shape) {
    if (!size.is_constant()) sizes.push_back(index_of(size));
  }
  std::string start = define(fmt::format("tensor.empty({}) : {}", fmt::join(sizes, ", "), type));
  if (initial && !out.is_sparse()) {
    start =
        define(fmt::format("linalg.fill ins({0} : {1}) outs({2} : {3}) -> {3}",
                           constant(*initial, out.dtype), element_type(out.dtype), start, type));
  }

  std::vector<Access> all = inputs;
  all.push_back(result);
  Int count = 0;
  for (const Access& access : all) {
    for (const Int loop : access.loops) count = std::max(count, loop + 1);
  }
  Scalars maps, kinds, names, types;
  std::vector<DType> dtypes;
  for (const auto& [tensor, loops] : all) {
    maps.push_back(
        fmt::format("affine_map<{} -> {}>", loop_list(dims_below(count)), loop_list(loops)));
    dtypes.push_back(tensor.dtype);
  }
  for (const Access& access : inputs) {
    names.push_back(access.tensor.name);
    types.push_back(type_of(access.tensor));
  }
  for (const Int loop : dims_below(count)) {
    kinds.emplace_back(std::ranges::count(result.loops, loop) > 0 ? "\"parallel\""
                                                                  : "\"reduction\"");
  }
  out.name = define(fmt::format("linalg.generic {{indexing_maps = [{}], iterator_types = [{}]}}",
                                fmt::join(maps, ", "), fmt::join(kinds, ", ")));
  const std::string read =
      inputs.empty() ? ""
                     : fmt::format("ins({} : {}) ", fmt::join(names, ", "), fmt::join(types, ", "));
  line(fmt::format("    {}outs({} : {}) {{", read, start, type));
  const std::string element = formula(open_block(dtypes));
  line(fmt::format("linalg.yield {} : {}", element, element_type(out.dtype)));
  --depth_;
  line(fmt::format("}} -> {}", type));
  return out;
}

Dims MlirWriter::broadcast_loops(const Ssa& x, const Sizes& shape) const {
  if (x.is_sparse() && x.shape != shape) refuse("broadcasts a sparse tensor");
  if (x.rank() > std::ssize(shape)) refuse("has more dimensions in an operand than in its result");
  Dims loops;
  for (Int loop = std::ssize(shape) - x.rank(); const Size& size : x.shape) {
    if (size != shape[loop] && size != 1) {
      refuse(fmt::format("meets the size {}, which may or may not broadcast", size.text()));
    }
    loops.push_back(size == shape[loop] ? loop : -1);
    ++loop;
  }
  return loops;
}

std::string MlirWriter::on_stored(const Scalars& elements, const std::vector<Ssa>& operands,
                                  DType dtype, const Formula& formula, Lone lone) {
  const auto region = [&](std::string_view name, bool is_used, const std::vector<Int>& stored) {
    line(fmt::format("{} = {{{}", name, is_used ? "" : "}"));
    if (!is_used) return;
    std::vector<DType> dtypes(stored.size());
    std::ranges::transform(stored, dtypes.begin(), [&](Int i) { return operands[i].dtype; });
    Scalars values = open_block(dtypes);
    if (values.size() < operands.size()) {
      const Int other = 1 - stored[0];
      values.insert(values.begin() + other, constant(0, operands[other].dtype));
    }
    const std::string element = formula(values);
    line(fmt::format("sparse_tensor.yield {} : {}", element, element_type(dtype)));
    --depth_;
    line("}");
  };
  const bool is_unary = operands.size() == 1;
  const std::string_view first = element_type(operands[0].dtype);
  std::string name = define(
      is_unary ? fmt::format("sparse_tensor.unary {} : {} to {}", elements[0], first,
                             element_type(dtype))
               : fmt::format("sparse_tensor.binary {}, {} : {}, {} to {}", elements[0], elements[1],
                             first, element_type(operands[1].dtype), element_type(dtype)));
  ++depth_;
  if (is_unary) {
    region("present", true, {0});
    region("absent", false, {});
  } else {
    const bool are_sparse = operands[0].is_sparse() && operands[1].is_sparse();
    region("overlap", true, {0, 1});
    region("left", are_sparse && lone.left, {0});
    region("right", are_sparse && lone.right, {1});
  }
  --depth_;
  return name;
}

Ssa MlirWriter::pointwise(std::vector<Ssa> operands, const Sizes& shape, DType dtype,
                          const Formula& formula, Lone lone) {
  const auto first_sparse = std::ranges::find_if(operands, &Ssa::is_sparse);
  const bool is_sparse = first_sparse != operands.end();
  Encoding encoding = is_sparse ? first_sparse->encoding : Encoding();
  if (is_sparse && operands.size() > 2) refuse("has a sparse operand among three");
  if (is_sparse && operands.size() == 2) {
    const Ssa& other = operands[first_sparse == operands.begin() ? 1 : 0];
    const bool is_direct =
        other.is_sparse() ? other.encoding == encoding && encoding.layout != sparse_semi_structured
                          : other.shape == shape || !first_sparse->has_blocks();
    if (!is_direct) encoding = csr_encoding;
  }
  std::vector<Access> inputs;
  inputs.reserve(operands.size());
  for (const Ssa& x : operands) {
    inputs.push_back({x.is_sparse() ? converted(x, encoding) : x, broadcast_loops(x, shape)});
  }
  return generic(inputs, {{dtype, shape, encoding}, dims_below(std::ssize(shape))}, {},
                 [&](const Scalars& elements) {
                   return is_sparse ? on_stored(elements, operands, dtype, formula, lone)
                                    : formula({elements.begin(), elements.end() - 1});
                 });
}

}  // namespace sievegrad::detail::program
