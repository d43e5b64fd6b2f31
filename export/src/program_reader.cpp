// From the nested value that `load` gives to a program. Nothing in that value is trusted: what
// passes here has the structure that listings, MLIR and replay rely on. Whether the types suit the
// operations is left to replay, which checks every tensor.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/io/detail/layout_names.h>

#include <set>

#include "graph.h"

namespace sievegrad::detail::program {
namespace {

using Stored = io::Value::Kind;

/// In characters. Each level of a formula adds some, so this bounds its depth too.
constexpr std::size_t longest_formula = 4000;

DType stored_dtype(const io::Value& name) {
  const auto* found = std::ranges::find(dtype_table, name.as_text(), &DTypeInfo::name);
  if (found == std::end(dtype_table))
    fail<ValueError>("there is no dtype {}.", in_quotes(name.as_text()));
  return found->dtype;
}

Shape stored_numbers(const io::Value& list) {
  Shape numbers;
  for (const io::Value& item : list.items()) numbers.push_back(item.as_int());
  return numbers;
}

/// The part of the vector `memory` that a record describes.
Array stored_view(const io::Value& record, const Array& memory) {
  const Shape shape = stored_numbers(record.at("shape"));
  Shape strides = stored_numbers(record.at("strides"));
  const Int offset = record.at("offset").as_int();
  bool fits = checked_numel(shape) > 0 && strides.size() == shape.size() && offset >= 0 &&
              offset < memory.numel();
  for (Int d = 0, last = offset; fits && d < shape.size(); ++d) {
    if (shape[d] == 1) strides[d] = 1;  // Any stride shows the same single element.
    const Int steps = shape[d] - 1;
    fits = strides[d] >= 0 && (steps == 0 || strides[d] <= (memory.numel() - 1 - last) / steps);
    if (fits) last += steps * strides[d];
  }
  if (!fits) fail<ValueError>("it does not lie within its memory.");
  return memory.restrided(shape, strides, offset);
}

/// The elements of `view` as a view of `base`, to which their gradients then go.
Array as_view_of(const Array& base, const Array& view) {
  const Int offset = offset_in(base, view);
  if (&view.storage() == &base.storage() && is_packed(base.view()) && offset >= 0 &&
      offset + extent(view.view()) <= base.numel() && !may_repeat_elements(view.view())) {
    const GradModeGuard recording(true);
    Array picked = prim::pick(base, part_shown_by(view, base));
    if (&picked.storage() == &base.storage() && picked.shape() == view.shape()) return picked;
  }
  fail<ValueError>(
      "a file cannot hold this view of another tensor. Take the view inside the function.");
}

class ProgramReader {
 public:
  ProgramReader(const io::Value& file, std::string name, std::optional<Device> device)
      : file_(file), name_(std::move(name)), device_(device) {}

  Graph read() && {
    if (file_.contains("default_dtype"))
      graph_.default_dtype = stored_dtype(file_.at("default_dtype"));
    if (!is_floating_point(graph_.default_dtype))
      fail<ValueError>("its default dtype, {}, is not floating.", graph_.default_dtype);
    read_each("value", "values", &ProgramReader::add_value);
    read_each("step", "steps", &ProgramReader::add_step);
    read_each("condition", "conditions", &ProgramReader::add_condition);
    read_each("output", "outputs", &ProgramReader::add_output);
    if (const auto unmade = std::ranges::find(is_made_, false); unmade != is_made_.end())
      fail<ValueError>("no step makes value {}.", unmade - is_made_.begin());
    add_captured();
    graph_.is_from_file = true;
    return std::move(graph_);
  }

 private:
  void read_each(const char* item, const char* list, void (ProgramReader::*add)(const io::Value&)) {
    for (Int number = 0; const io::Value& record : file_.at(list).items()) {
      blaming_file(fmt::format("{} {} of {}", item, number++, name_),
                   [&] { (this->*add)(record); });
    }
  }

  Size term_from(const io::Value& term) const {
    if (term.kind() != Stored::Text) return term.as_int();
    if (!is_identifier(term.as_text()) || !file_.at("symbols").contains(term))
      fail<ValueError>("there is no symbol {}.", in_quotes(term.as_text()));
    return Size::symbol(term.as_text(), file_.at("symbols").at(term).as_int());
  }

  Size size_from(const io::Value& stored) const {
    Sizes stack;
    for (const io::Value& term :
         stored.kind() == Stored::List ? stored.items() : io::List{stored}) {
      const std::string text = term.kind() == Stored::Text ? term.as_text() : "";
      if (text.size() == 1 && text.find_first_of("+-*/%") == 0) {
        if (stack.size() < 2) fail<ValueError>("a formula's {} lacks an operand.", text);
        stack.end()[-2] = Size::combined(text[0], stack.end()[-2], stack.back());
        stack.pop_back();
      } else {
        stack.push_back(term_from(term));
      }
      if (stack.back().text().size() > longest_formula) {
        fail<ValueError>("a size's formula is over {} characters long. Make fewer sizes dynamic.",
                         longest_formula);
      }
    }
    if (stack.size() != 1) fail<ValueError>("a formula gives {} sizes, not one.", stack.size());
    return stack[0];
  }

  Device device_from(const io::Value& name) const {
    return device_ ? *device_ : Device(name.as_text());
  }

  Type type_from(const io::Value& record) const {
    Type type;
    Form& form = type.form;
    type.dtype = stored_dtype(record.at("dtype"));
    type.device = device_from(record.at("device"));
    type.is_masked = record.at("masked").as_bool();
    form.layout = layout_named(record.at("layout").as_text());
    for (const io::Value& size : record.at("shape").items()) {
      form.shape.push_back(type.shape.emplace_back(size_from(size)).example());
    }
    checked_numel(form.shape);
    if (!type.is_sparse()) return type;
    form.index_dtype = stored_dtype(record.at("index_dtype"));
    if (form.index_dtype != int32 && form.index_dtype != int64)
      fail<ValueError>("indices are int32 or int64, not {}.", form.index_dtype);
    form.dense_dim = record.at("dense_dim").as_int();
    if (type.has_count()) type.stored = size_from(record.at("stored"));
    if (form.has_blocks()) form.blocksize = stored_numbers(record.at("blocksize"));
    if (form.is_semi_structured()) form.groups_by_column = record.at("transposed").as_bool();
    check_form(form);
    return type;
  }

  void add_value(const io::Value& record) {
    const std::string& name = record.at("name").as_text();
    const auto role = static_cast<TensorRole>(
        choice_named("role", record.at("role").as_text(), {role_names.begin(), role_names.end()}));
    const ValueId id = std::ssize(graph_.values);
    if (role == TensorRole::Input && graph_.argument_count++ != graph_.values.size())
      fail<ValueError>("the arguments must come before all other values.");
    if (role != TensorRole::Result) {
      if (!input_names_.insert(name).second)
        fail<ValueError>("the name {} is taken.", in_quotes(name));
      graph_.inputs.push_back(id);
    }
    graph_.values.push_back({name, role, type_from(record)});
    is_made_.push_back(role != TensorRole::Result);
  }

  ValueId id_from(const io::Value& number) const {
    const ValueId id = number.as_int();
    if (id < 0 || id >= std::ssize(graph_.values)) fail<ValueError>("there is no value {}.", id);
    return id;
  }

  ValueId operand_from(const io::Value& number) const {
    const ValueId id = id_from(number);
    if (!is_made_[id]) fail<ValueError>("it uses value {} before a step makes it.", id);
    return id;
  }

  Scalar number_from(const io::Value& stored, Argument& argument) const {
    if (!argument.holds_sizes() && stored.kind() == Stored::Bool) return stored.as_bool();
    if (!argument.holds_sizes() && stored.kind() == Stored::Real) return stored.as_real();
    const Size size = size_from(stored);
    if (argument.holds_sizes() || !size.is_constant()) argument.sizes.push_back(size);
    return size.example();
  }

  std::vector<Int> numbers_from(const io::Value& stored, Argument& argument) const {
    // A parameter that once took one number, as the `dim` of squeeze did, may now take several.
    if (stored.kind() == Stored::Integer && argument.parameter->type.kind == ValueType::Kind::Ints)
      return {number_from(stored, argument).to<Int>()};
    std::vector<Int> numbers;
    for (const io::Value& item : stored.items()) {
      numbers.push_back(argument.sizes.emplace_back(size_from(item)).example());
    }
    if (argument.parameter->type.kind != ValueType::Kind::Indices) return numbers;
    for (std::size_t i = 0; i < numbers.size(); i += 4) {
      if (i + 4 > numbers.size() || (argument.sizes[i] != 0 && argument.sizes[i] != 1))
        fail<ValueError>("an index is four numbers, of which the first is 0 or 1.");
    }
    return numbers;
  }

  /// Returns what was given, and adds the ids and the sizes in it to `argument`.
  Value given_from(const io::Value& stored, Argument& argument) const {
    using Kind = ValueType::Kind;
    const auto& [kind, choices] = argument.parameter->type;
    if (stored.kind() == Stored::None && argument.parameter->accepts_none) return {};
    switch (kind) {
      case Kind::Operand:
        if (stored.kind() != Stored::Dict) return number_from(stored, argument);
        [[fallthrough]];
      case Kind::Tensor: argument.values = {operand_from(stored.at("value"))}; return Tensor();
      case Kind::Tensors:
        for (const io::Value& id : stored.items()) {
          argument.values.push_back(id.kind() == Stored::None ? no_value : operand_from(id));
        }
        return Tensors(argument.values.size());
      case Kind::Scalar:
      case Kind::Int: return number_from(stored, argument);
      case Kind::Bool: return Scalar(stored.as_bool());
      case Kind::Float: return Scalar(stored.as_real());
      case Kind::Ints:
      case Kind::Indices: return numbers_from(stored, argument);
      case Kind::Text:
        if (!choices.empty()) choice_named("it", stored.as_text(), choices);
        return stored.as_text();
      case Kind::DType: return stored_dtype(stored);
      case Kind::Layout: return layout_named(stored.as_text());
      case Kind::Device: break;
    }
    return device_from(stored);
  }

  Argument argument_from(const io::Value& stored, const Parameter& parameter) const {
    const std::string name(parameter.name);
    if (!stored.contains(name)) {
      // A file lacks the parameters that were added after it was saved, and those have defaults.
      if (parameter.default_text.empty()) fail<ValueError>("it is missing, and has no default.");
      return Argument(parameter, parameter.default_value);
    }
    Argument argument(parameter);
    // An operation may gain an option after a file was saved.
    const bool is_later =
        !stored.contains(name) && !parameter.default_text.empty() && !argument.holds_sizes();
    argument.given = is_later ? parameter.default_value : given_from(stored.at(name), argument);
    return argument;
  }

  void add_arguments(const io::Value& stored, Step& step) const {
    const std::vector<Parameter>& parameters = step.operation->parameters;
    for (const auto& [name, given] : stored.entries()) {
      if (std::ranges::count(parameters, name.as_text(), &Parameter::name) == 0) {
        fail<ValueError>("{} has no argument {}. If a later release saved it, upgrade sievegrad.",
                         step.name(), in_quotes(name.as_text()));
      }
    }
    for (const Parameter& parameter : parameters) {
      blaming_file(fmt::format("{}'s {} in step {} of {}", step.name(), parameter.name,
                               graph_.steps.size(), name_),
                   [&] { step.arguments.push_back(argument_from(stored, parameter)); });
    }
  }

  void add_step(const io::Value& record) {
    const std::string& key = record.at("operation").as_text();
    if (!operations().contains(key)) {
      fail<ValueError>("there is no operation {}. If a later release saved it, upgrade sievegrad.",
                       in_quotes(key));
    }
    Step step{.operation = operations().at(key),
              .no_grad = record.at("no_grad").as_bool(),
              .place = record.at("place").as_text()};
    add_arguments(record.at("arguments"), step);
    for (const io::Value& result : record.at("results").items()) {
      const ValueId id = result.kind() == Stored::None ? no_value : id_from(result);
      step.results.push_back(id);
      if (id == no_value) continue;
      if (is_made_[id]) fail<ValueError>("it makes value {}, which exists already.", id);
      is_made_[id] = true;
    }
    if (const auto count = step.operation->result_count; count && *count != step.results.size())
      fail<ValueError>("it lists {} results, but {} has {}.", step.results.size(), key, *count);
    graph_.steps.push_back(std::move(step));
  }

  void add_condition(const io::Value& record) {
    const std::string& relation = record.at("relation").as_text();
    choice_named("the relation", relation, {"==", "!=", "<", "<=", ">", ">="});
    const std::size_t next_step = record.at("next_step").as_unsigned();
    if (next_step > graph_.steps.size() ||
        (!graph_.conditions.empty() && next_step < graph_.conditions.back().next_step)) {
      fail<ValueError>("its step, {}, is out of order or beyond the end.", next_step);
    }
    graph_.conditions.push_back({size_from(record.at("left")), relation,
                                 size_from(record.at("right")), next_step,
                                 record.at("place").as_text()});
  }

  void add_output(const io::Value& number) { graph_.outputs.push_back(operand_from(number)); }

  Tensor tensor_in_memory(const io::Value& record, Device device) {
    const io::List& stored = file_.at("memories").items();
    const std::size_t number = record.at("memory").as_unsigned();
    if (number >= stored.size()) fail<ValueError>("there is no memory {}.", number);
    Array& memory = memories_[number];
    if (!memory.defined()) memory = strided_values(stored[number].as_tensor().to(device));
    Array values = stored_view(record, memory);
    if (record.contains("view_of"))
      values = as_view_of(raw_values(restored(record.at("view_of"))), values);
    Tensor x = wrap(values);
    if (record.contains("like")) {
      const Tensor like = record.at("like").as_tensor().to(device);
      if (raw_values(like).shape() != values.shape())
        fail<ValueError>("its values do not suit its pattern or its mask.");
      x = wrap_like(values, like);
    }
    return x.requires_grad_(record.at("requires_grad").as_bool());
  }

  const Tensor& restored(const io::Value& name) const {
    const auto found = restored_.find(name.as_text());
    if (found == restored_.end())
      fail<ValueError>("there is no tensor {}.", in_quotes(name.as_text()));
    return found->second;
  }

  void restore(Variable& value, const io::Value& record) {
    const GradModeGuard no_grad(false);
    if (record.kind() == Stored::Text) {
      value.held = restored(record);
    } else if (record.kind() == Stored::Dict) {
      value.held = tensor_in_memory(record, value.type.device);
    } else {
      const Tensor& x = record.as_tensor();
      value.held = x.detach().to(value.type.device).requires_grad_(x.requires_grad());
    }
    if (Bindings any; !value.type.match(value.held, any)) {
      fail<ValueError>("it is {}, but was exported as {}.", to_string(Type(value.held)),
                       to_string(value.type));
    }
    restored_[value.name] = value.held;
  }

  void add_captured() {
    // Views and second names refer to other tensors, which may come later in the program.
    for (const bool are_references : {false, true}) {
      for (const ValueId id : std::span(graph_.inputs).subspan(graph_.argument_count)) {
        Variable& value = graph_.values[id];
        blaming_file(fmt::format("the tensor {} of {}", in_quotes(value.name, 200), name_), [&] {
          const io::Value& record = file_.at("captured").at(value.name);
          const bool refers = record.kind() == Stored::Text ||
                              (record.kind() == Stored::Dict && record.contains("view_of"));
          if (refers == are_references) restore(value, record);
        });
      }
    }
  }

  const io::Value& file_;
  std::string name_;
  std::optional<Device> device_;
  Graph graph_;
  std::vector<bool> is_made_;
  std::set<std::string> input_names_;
  std::map<std::size_t, Array> memories_;
  std::map<std::string, Tensor> restored_;
};

}  // namespace

ExportedProgram program_from(const io::Value& file, const std::string& name,
                             std::optional<Device> device) {
  if (file.kind() != Stored::Dict || !file.contains(format_key))
    fail<IoError>("{} holds no program. Open other saved files with sievegrad's load.", name);
  std::shared_ptr<const Graph> graph;
  std::string call_structure;
  blaming_file(name, [&] {
    if (const Int version = file.at(format_key).as_int(); version != format_version) {
      fail<IoError>(
          "{} is a program of format {}, and this sievegrad reads up to {}. Upgrade sievegrad.",
          name, version, format_version);
    }
    graph = std::make_shared<Graph>(ProgramReader(file, name, device).read());
    call_structure = file.at("call_structure").as_text();
  });
  return ExportedProgram(graph).with_call_structure(call_structure);
}

}  // namespace sievegrad::detail::program
