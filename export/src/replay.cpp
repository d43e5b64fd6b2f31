#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/ops/detail/autocasting.h>
#include <sievegrad/ops/detail/default_dtype.h>
#include <sievegrad/pattern/detail/checked.h>

#include "graph.h"

namespace sievegrad::detail::program {
namespace {

/// Runs the steps, and checks every tensor against its type. That catches a size which differs from
/// the number that the traced function read, and a wrong formula from a shape rule.
class Replay {
 public:
  Replay(const Graph& graph, const Tensors& arguments)
      : graph_(graph), tensors_(graph.values.size()), uses_(graph.values.size()) {
    if (arguments.size() != graph.argument_count) {
      fail<ExportError>("program: takes {} tensors, but received {}.", graph.argument_count,
                        arguments.size());
    }
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      const ValueId id = graph.inputs[i];
      const Variable& value = graph.values[id];
      if (i < arguments.size() && !arguments[i].defined()) {
        fail<ExportError>("program: input {} ({}) is undefined.", i, value.name);
      }
      accept(id, i < arguments.size() ? arguments[i] : value.held,
             [&] { return fmt::format("input {} ({})", i, value.name); });
    }
    for (const Step& step : graph.steps) {
      for (const ValueId id : step.operands()) ++uses_[id];
    }
    for (const ValueId id : graph.outputs) ++uses_[id];
  }

  Tensors run() {
    auto condition = graph_.conditions.begin();
    for (std::size_t i = 0; i <= graph_.steps.size(); ++i) {
      check_interrupt();
      for (; condition != graph_.conditions.end() && condition->next_step == i; ++condition) {
        check(*condition);
      }
      if (i < graph_.steps.size()) run(graph_.steps[i]);
    }
    Tensors outputs;
    for (const ValueId id : graph_.outputs) outputs.push_back(tensors_[id]);
    return outputs;
  }

 private:
  void run(const Step& step) {
    const auto call = [&] { return call_text(graph_, step) + at_place(step.place); };
    const GradModeGuard mode(is_grad_enabled() && !step.no_grad);
    std::vector<Value> arguments;
    arguments.reserve(step.arguments.size());
    for (const Argument& argument : step.arguments) arguments.push_back(filled_in(argument));
    Tensors results;
    try {
      results = step.operation->run(arguments);
    } catch (const ShapeError& error) {
      throw ShapeError(fmt::format("{} The program's step is {}.", error.what(), call()));
    }
    // A file must not be able to read what the process has left in freed memory.
    if (graph_.is_from_file && step.name().find("empty") != std::string_view::npos)
      wrap(raw_values(results[0]).alias()).fill_(0);
    if (results.size() != step.results.size()) {
      fail<ExportError>("program: {} gives {} tensors, but was exported with {}.", call(),
                        results.size(), step.results.size());
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      const ValueId id = step.results[i];
      if (id != no_value) accept(id, results[i], [&] { return "the result of " + call(); });
    }
  }

  void accept(ValueId id, const Tensor& x, const std::function<std::string()>& what) {
    if (!graph_.type(id).match(x, bindings_)) {
      fail<ExportError>("program: {} is {}, but was exported as {}{}.", what(), to_string(Type(x)),
                        to_string(graph_.type(id)), values_in(to_string(graph_.type(id))));
    }
    tensors_[id] = x;
    if (!x.is_nnz_known()) has_unknown_sizes_ = true;
  }

  void check(const Condition& condition) const {
    // On the meta device it passes, as all checks do that need values.
    if (has_unknown_sizes_ &&
        !(condition.left.value(bindings_) && condition.right.value(bindings_)))
      return;
    if (relation_holds(evaluated(condition.left), condition.relation, evaluated(condition.right)))
      return;
    const std::string text = to_string(condition);
    fail<ExportError>("program: requires {}{}, which fails{}.", text, at_place(condition.place),
                      values_in(text));
  }

  /// " where n = 3", for the symbols in `text`.
  std::string values_in(std::string text) const {
    std::ranges::replace_if(
        text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
    text = ' ' + text + ' ';
    std::string found;
    for (const auto& [name, value] : bindings_) {
      if (text.find(' ' + name + ' ') == std::string::npos) continue;
      found += fmt::format("{} {} = {}", found.empty() ? " where" : ",", name, value);
    }
    return found;
  }

  Int evaluated(const Size& size) const {
    const std::optional<Int> value = size.value(bindings_);
    if (!value) fail<ExportError>("program: no tensor has given {} a value.", size.text());
    return *value;
  }

  /// Puts this run's tensors and sizes into an argument, and drops the tensors that no later step
  /// needs.
  Value filled_in(const Argument& argument) {
    Value value = argument.given;
    const std::span<Tensor> slots = tensors_in(value);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const ValueId id = argument.values[i];
      if (id == no_value) continue;
      slots[i] = tensors_[id];
      if (--uses_[id] == 0) tensors_[id] = {};
    }
    if (auto* list = std::get_if<std::vector<Int>>(&value)) {
      std::ranges::transform(argument.sizes, list->begin(),
                             [&](const Size& size) { return evaluated(size); });
    } else if (!argument.sizes.empty()) {
      value = Scalar(evaluated(argument.sizes[0]));
    }
    return value;
  }

  const Graph& graph_;
  Tensors tensors_;
  std::vector<Int> uses_;  ///< For each value, how many steps and outputs still need it.
  Bindings bindings_;
  bool has_unknown_sizes_ = false;  ///< On the meta device, where their symbols get no value.
};

}  // namespace

Tensors replay(const Graph& graph, const Tensors& arguments) {
  // The conversions of an autocast around the export are steps already, and its types are fixed.
  const WithoutAutocast as_exported;
  const FixedDefaultDType fixed_dtype(graph.default_dtype);
  std::optional<InsistOnChecks> checking_indices;
  if (graph.is_from_file) checking_indices.emplace();
  return Replay(graph, arguments).run();
}

}  // namespace sievegrad::detail::program
