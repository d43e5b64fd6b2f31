// A program as text, and as a drawing.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph.h"

namespace sievegrad::detail::program {
namespace {

template <class Item, class Print>
std::string listed(const std::vector<Item>& items, const Print& print) {
  std::string text;
  for (const Item& item : items) text += (&item == items.data() ? "" : ", ") + print(item);
  return text;
}

std::string sizes_text(const Sizes& sizes) { return listed(sizes, std::mem_fn(&Size::text)); }

std::string_view short_name(DType dtype) { return info_of(dtype).short_name; }

std::string names_text(const Graph& graph, const std::vector<ValueId>& ids) {
  return listed(ids, [&](ValueId id) { return id == no_value ? "_" : graph.values[id].name; });
}

std::string declarations(const Graph& graph, const std::vector<ValueId>& ids) {
  return listed(ids, [&](ValueId id) {
    return id == no_value ? "_" : graph.values[id].name + ": " + to_string(graph.type(id));
  });
}

std::string indices_text(const Sizes& numbers) {
  const auto unless = [](const Size& size, Int usual) { return size == usual ? "" : size.text(); };
  std::vector<std::string> shown;
  for (auto index = numbers.begin(); index != numbers.end(); index += 4) {
    shown.push_back(index[0] == 1
                        ? "position=" + index[1].text()
                        : "slice=" + unless(index[1], 0) + ':' + unless(index[2], INT64_MAX) +
                              (index[3] == 1 ? "" : ':' + index[3].text()));
  }
  return fmt::to_string(fmt::join(shown, ", "));
}

std::string argument_text(const Graph& graph, const Argument& argument) {
  return std::visit(
      [&]<class T>(const T& given) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate> || std::is_same_v<T, Tensor>) {
          return names_text(graph, argument.values);
        } else if constexpr (std::is_same_v<T, Tensors> || std::is_same_v<T, std::vector<Int>>) {
          return '[' + names_text(graph, argument.values) + sizes_text(argument.sizes) + ']';
        } else if constexpr (std::is_same_v<T, Scalar>) {
          return !argument.sizes.empty()    ? argument.sizes[0].text()
                 : given.dtype() == boolean ? fmt::to_string(given.template to<bool>())
                 : given.dtype() == int64   ? fmt::to_string(given.template to<Int>())
                                            : fmt::format("{:#}", given.to_double());
        } else {
          return printable(given);
        }
      },
      argument.given);
}

/// Whether the listing leaves this argument out, because it has its usual value.
bool is_usual(const Argument& argument) {
  const std::string_view name = argument.parameter->name;
  if (name == "dim" || name == "dims" || name == "indices")
    return argument.holds_sizes() && argument.sizes.empty();
  return (name == "keepdim" || name == "requires_grad") &&
         !std::get<Scalar>(argument.given).to<bool>();
}

std::string_view role_name(TensorRole role) {
  return role_names.at(static_cast<std::size_t>(role));
}

std::string dot_label(const std::string& text) {
  std::string label;
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return '"' + label + '"';
}

}  // namespace

std::string to_string(const Type& type) {
  std::string text = fmt::format("{}[{}]", short_name(type.dtype), sizes_text(type.shape));
  const Form& form = type.form;
  if (type.is_sparse()) text += ':' + to_string(form.layout);
  if (form.groups_by_column) text += "{transposed}";
  if (type.has_count()) {
    text += '{';
    if (form.has_blocks())
      text += fmt::format("block={}x{}, ", form.blocksize[0], form.blocksize[1]);
    if (form.batch_dim() > 0) text += fmt::format("batch={}, ", form.batch_dim());
    if (form.dense_dim > 0) text += fmt::format("dense={}, ", form.dense_dim);
    text += fmt::format("index={}, stored={}}}", short_name(form.index_dtype), type.stored.text());
  }
  if (type.is_masked) text += ":masked";
  return type.device == Device() ? text : text + '@' + to_string(type.device);
}

std::string to_string(const Condition& condition) {
  return fmt::format("{} {} {}", condition.left.text(), condition.relation, condition.right.text());
}

std::string call_text(const Graph& graph, const Step& step) {
  std::vector<std::string> shown;
  bool is_positional = true;
  for (const Argument& argument : step.arguments) {
    using Kind = ValueType::Kind;
    const Kind kind = argument.parameter->type.kind;
    const bool is_unset = std::holds_alternative<std::monostate>(argument.given);
    is_positional &=
        !is_unset && (kind == Kind::Tensor || kind == Kind::Tensors || kind == Kind::Operand);
    if (is_unset || is_usual(argument)) continue;
    std::string name(argument.parameter->name);
    if (name == "dim" && kind == Kind::Ints) name = "dims";
    shown.push_back(kind == Kind::Indices
                        ? indices_text(argument.sizes)
                        : (is_positional ? "" : name + '=') + argument_text(graph, argument));
  }
  return fmt::format("{}({})", step.name(), fmt::join(shown, ", "));
}

std::string at_place(const std::string& place) { return place.empty() ? "" : " at " + place; }

std::string listing(const Graph& graph) {
  std::string text = "program {\n";
  for (const ValueId id : graph.inputs) {
    text += fmt::format("  {} {}\n", role_name(graph.values[id].role), declarations(graph, {id}));
  }
  auto condition = graph.conditions.begin();
  for (std::size_t i = 0; i <= graph.steps.size(); ++i) {
    for (; condition != graph.conditions.end() && condition->next_step == i; ++condition) {
      text += fmt::format("  require {}\n", to_string(*condition));
    }
    if (i == graph.steps.size()) break;
    const Step& step = graph.steps[i];
    text += fmt::format("  {} = {}{}\n", declarations(graph, step.results),
                        step.no_grad ? "no_grad " : "", call_text(graph, step));
  }
  return text + fmt::format("  return {}\n}}", names_text(graph, graph.outputs));
}

std::string dot_drawing(const Graph& graph) {
  std::string text = "digraph program {\n  node [shape=box, fontname=monospace];\n";
  std::vector<std::string> source(graph.values.size());
  const auto node = [&](const std::string& name, const std::string& label, const char* style) {
    text += fmt::format("  {} [label={}, style={}];\n", name, dot_label(label), style);
  };
  const auto edges = [&](const std::vector<ValueId>& from, const std::string& to) {
    for (const ValueId id : from) {
      text += fmt::format("  {} -> {} [style={}];\n", source[id], to,
                          graph.type(id).is_sparse() ? "dashed" : "solid");
    }
  };
  for (const ValueId id : graph.inputs) {
    source[id] = fmt::format("input{}", id);
    node(source[id],
         fmt::format("{}\n{}", role_name(graph.values[id].role), declarations(graph, {id})),
         "rounded");
  }
  for (const Step& step : graph.steps) {
    const std::string name = fmt::format("step{}", &step - graph.steps.data());
    node(name, call_text(graph, step) + '\n' + declarations(graph, step.results), "solid");
    edges(step.operands(), name);
    for (const ValueId id : step.results) {
      if (id != no_value) source[id] = name;
    }
  }
  node("outputs", "return " + names_text(graph, graph.outputs), "rounded");
  edges(graph.outputs, "outputs");
  return text + "}\n";
}

}  // namespace sievegrad::detail::program
