#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/strays.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/default_dtype.h>

#include <set>

#include "graph.h"

namespace sievegrad::detail::program {
namespace {

/// A number that stands for a symbolic size in the traced function. Stand-ins lie far from real
/// sizes and from each other, so that plain arithmetic on one does not give another.
Int new_stand_in() {
  static std::atomic<Int> issued{0};
  return -(Int{1} << 60) - 1'000'003 * issued++;
}

/// A distinct Tensor that has the same values and the same place in the autograd graph.
Tensor new_handle(const Tensor& x) { return wrap_like(raw_values(x), x); }

class Recorder final : public Tracer {
 public:
  explicit Recorder(const ExportOptions& options) : options_(options) {}

  Graph run(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments) {
    graph_.default_dtype = get_default_dtype();
    const FixedDefaultDType fixed_dtype(graph_.default_dtype);
    const OpenTrace open(*this);
    const GradModeGuard recording(true);
    const Tensors inputs = declare_inputs(arguments);
    Tensors outputs;
    try {
      outputs = function(inputs);
    } catch (...) {
      // After a refusal, this is that error or one that wraps it, and it is thrown again below.
      if (refusal_.empty()) throw;
    }
    if (!refusal_.empty()) throw ExportError(refusal_);
    if (!failed_call_.empty()) {
      fail<ExportError>(
          "export: the function caught an error from {}, so what it does next depends on its "
          "inputs. Check for that case outside it.",
          failed_call_);
    }
    const Untraced untraced;
    for (const Tensor& output : outputs) {
      if (!output.defined())
        fail<ExportError>("export: output {} is undefined.", graph_.outputs.size());
      graph_.outputs.push_back(id_of(output));
    }
    check_other_threads();
    return std::move(graph_);
  }

  Tensors record(const AnyOperation& operation, ArgumentList arguments) override {
    const Untraced untraced;
    step_ = {.operation = &operation, .no_grad = !is_grad_enabled(), .place = place()};
    Tensors results;
    try {
      for (Value& value : arguments.values) add_argument(value);
      results = operation.run(arguments.values);
    } catch (...) {
      failed_call_ = std::string(operation.name) + at_place(step_.place);
      given_.clear();
      throw;
    }
    const Tensors given = std::exchange(given_, {});
    for (const Tensor& x : given) check_loan(x);
    const auto is_given = [&](const Tensor& x) {
      return std::ranges::any_of(given, [&](const Tensor& other) { return other.is_same(x); });
    };
    if (operation.has(tags::Converts) && is_given(results[0])) return results;

    const bool may_write = operation.has(tags::Writes);
    for (Tensor& result : results) {
      // An operand that came back unchanged may be copied on other inputs, so it gets its own id.
      if (result.defined() && !may_write && is_given(result)) result = new_handle(result);
      step_.results.push_back(result.defined() ? add_result(result, !is_given(result)) : no_value);
    }
    graph_.steps.push_back(std::move(step_));
    return results;
  }

  void lend(const Tensor& borrowed, const Tensor& copy) override {
    const Untraced untraced;
    remember(borrowed, id_of(copy));
    loans_.emplace(&raw_values(borrowed).storage(),
                   Loan{borrowed, copy, raw_values(borrowed).storage().version});
  }

  [[noreturn]] void refuse(std::string_view reason) override {
    const std::string where = place();
    const std::string message =
        fmt::format("{} It came after {} recorded operations{}.", reason, graph_.steps.size(),
                    where.empty() ? "" : ',' + at_place(where));
    if (refusal_.empty()) refusal_ = message;
    throw ExportError(message);
  }

  Shape shape_codes(const Tensor& x) override {
    Shape codes;
    for (const Size& size : graph_.type(id_of(x)).shape) codes.push_back(code_of(size));
    return codes;
  }

  Int nnz_code(const Tensor& x) override { return code_of(graph_.type(id_of(x)).nnz()); }
  bool is_stand_in(Int code) const override { return stand_ins_.contains(code); }
  Int example(Int code) const override { return size_of(code).example(); }

  Int combine(char op, Int left, Int right) override {
    return code_of(Size::combined(op, size_of(left), size_of(right)));
  }

  Int read(Int code) override {
    if (is_stand_in(code)) require(size_of(code), "==", example(code));
    return example(code);
  }

  bool compare(Int left, std::string_view relation, Int right) override {
    const bool holds = relation_holds(example(left), relation, example(right));
    require(size_of(left), holds ? relation : opposite_relation(relation), size_of(right));
    return holds;
  }

 private:
  struct Known {
    /// Stops another tensor from being allocated at the address that is the key.
    std::weak_ptr<TensorImpl> keeps_address;
    ValueId id;
  };

  /// The caller's memory, and the copy of it that the program holds.
  struct Loan {
    Tensor borrowed;
    Tensor copy;
    std::uint64_t version;
  };

  std::string place() const { return options_.locate ? options_.locate() : std::string(); }

  Tensors declare_inputs(const Tensors& arguments) {
    const Untraced untraced;
    const ErrorScope scope("export");
    if (!options_.names.empty() && options_.names.size() != arguments.size()) {
      fail<ValueError>("there are {} names for {} arguments.", options_.names.size(),
                       arguments.size());
    }
    Tensors inputs;
    for (const Tensor& argument : arguments) {
      const std::size_t i = inputs.size();
      const Tensor& input = inputs.emplace_back(new_handle(argument));
      add_input(input, options_.names.empty() ? fmt::format("arg{}", i) : options_.names[i],
                TensorRole::Input);
      claim_for_trace(input);
    }
    graph_.argument_count = inputs.size();
    for (const DynamicDim& dynamic : options_.dynamic_shapes) declare(dynamic);
    for (Variable& value : graph_.values) {
      if (value.type.stored.is_constant()) free_count(value.type);
    }
    for (const auto& [name, x] : options_.parameters) capture(x, name, TensorRole::Parameter);
    for (const auto& [name, x] : options_.buffers) capture(x, name, TensorRole::Buffer);
    return inputs;
  }

  void declare(const DynamicDim& dynamic) {
    if (dynamic.input >= graph_.argument_count || !is_identifier(dynamic.name) ||
        dynamic.scale < 1) {
      fail<ValueError>(
          "the dynamic size '{}' needs one of the {} arguments, a name of letters, digits and _, "
          "and a scale from 1 on.",
          dynamic.name, graph_.argument_count);
    }
    auto& [input, role, type, held] = graph_.values[dynamic.input];
    if (!dynamic.dim && !type.has_count()) {
      fail<ValueError>("{} is {}, which has no stored count to name.", input, type.form.layout);
    }
    Size& size = dynamic.dim ? type.shape[wrap_dim(*dynamic.dim, type.rank())] : type.stored;
    if (!size.is_constant()) fail<ValueError>("one size of {} is declared twice.", input);
    const auto formula = [&](Int value) {
      return Size::symbol(dynamic.name, value) * dynamic.scale + dynamic.offset;
    };
    const bool is_consistent = formula(0).match(size.example(), declared_);
    const Int value = declared_[dynamic.name];
    if (!is_consistent || value < dynamic.min || value > dynamic.max.value_or(value)) {
      fail<ExportError>(
          "{} has the size {} where it is declared {}, which does not suit that symbol's bounds or "
          "its other uses.",
          input, size.example(), formula(0).text());
    }
    size = formula(value);
    const Size symbol = Size::symbol(dynamic.name, value);
    const std::string origin = "dynamic_shapes";
    if (dynamic.min != 0 || dynamic.offset > 0) add({symbol, ">=", dynamic.min, 0, origin});
    if (dynamic.max) add({symbol, "<=", *dynamic.max, 0, origin});
  }

  Size new_symbol(char prefix, Int example) {
    std::string name;
    do {
      name = fmt::format("{}{}", prefix, next_number_[prefix]++);
    } while (declared_.contains(name));
    return Size::symbol(name, example);
  }

  void free_count(Type& type) {
    if (type.has_count()) type.stored = new_symbol('s', type.stored.example());
  }

  void remember(const Tensor& x, ValueId id) {
    const std::shared_ptr<TensorImpl>& impl = TensorAccess::impl(x);
    known_[impl.get()] = {impl, id};
  }

  ValueId add_value(const Tensor& x, Variable value) {
    graph_.values.push_back(std::move(value));
    remember(x, std::ssize(graph_.values) - 1);
    return std::ssize(graph_.values) - 1;
  }

  ValueId add_input(const Tensor& x, std::string name, TensorRole role) {
    require_known_sizes(x);
    while (!names_.insert(name).second) name += '_';
    return graph_.inputs.emplace_back(add_value(x, {std::move(name), role, Type(x)}));
  }

  ValueId capture(const Tensor& x, const std::string& name, TensorRole role) {
    const ValueId id = add_input(x, name, role);
    graph_.values[id].held = x;
    free_count(graph_.values[id].type);
    return id;
  }

  /// Every tensor that this thread makes during the trace is recorded. One that is unknown is
  /// therefore a stray, or was made before the trace and becomes a constant.
  ValueId id_of(const Tensor& x) {
    const auto found = known_.find(TensorAccess::impl(x).get());
    if (found != known_.end()) return found->second.id;
    const Untraced untraced;
    if (is_made_elsewhere(x)) {
      refuse(
          "export: the function uses a tensor that another thread made meanwhile, by steps that "
          "the program would lack. Compute it on this thread, or pass it as an argument.");
    }
    return capture(x, fmt::format("c{}", next_number_['c']++), TensorRole::Constant);
  }

  void check_other_threads() const {
    if (was_refused_elsewhere()) {
      fail<ExportError>(
          "export: another thread tried to use an argument or a result, which the program would "
          "miss. Do that work on this thread.");
    }
    for (const ValueId id : graph_.inputs) {
      const auto& [name, role, type, held] = graph_.values[id];
      if (!held.defined() || !is_written_elsewhere(held_values(held).storage())) continue;
      fail<ExportError>(
          "export: another thread wrote to the memory of {}, of shape {}, which the program would "
          "not repeat. Write to it on this thread, or pass it as an argument.",
          name, held.shape());
    }
  }

  ValueId add_result(const Tensor& x, bool is_new) {
    Type type(x);
    ShapeQuery query{step_, {}, step_.results.size(), type};
    for (const ValueId id : step_.operands()) query.operands.push_back(&graph_.type(id));
    const Prediction shape = predict_shape(query);
    if (query.equal_sizes) require(query.equal_sizes->first, "==", query.equal_sizes->second);
    for (Int d = 0; d < type.rank(); ++d) {
      const std::optional<Size>& size = shape[d];
      type.shape[d] = size ? *size : new_symbol('u', type.form.shape[d]);
    }
    if (query.counted_as == nullptr)
      free_count(type);
    else
      type.stored = query.counted_as->stored;
    if (is_new) claim_for_trace(x);
    return add_value(
        x, {fmt::format("%{}", next_number_['%']++), TensorRole::Result, std::move(type)});
  }

  void check_loan(const Tensor& x) {
    const auto found = loans_.find(&raw_values(x).storage());
    if (found == loans_.end()) return;
    const auto& [borrowed, copy, version] = found->second;
    if (found->first->version != version || !allclose(borrowed, copy, {0, 0, true})) {
      refuse(std::string(step_.name()) +
             ": memory that the function borrowed from an array has been written to, which a "
             "program cannot repeat. Copy the array into a tensor, and write to that.");
    }
  }

  Size size_of(Int code) const { return is_stand_in(code) ? stand_ins_.at(code) : Size(code); }

  Int code_of(const Size& size) {
    if (size.is_constant()) return size.example();
    const auto [entry, is_new] = codes_.try_emplace(size.text());
    if (is_new) stand_ins_.emplace(entry->second = new_stand_in(), size);
    return entry->second;
  }

  void add(Condition condition) {
    if (required_.insert(to_string(condition)).second)
      graph_.conditions.push_back(std::move(condition));
  }

  void require(const Size& left, std::string_view relation, const Size& right) {
    if (left == right || (left.is_constant() && right.is_constant())) return;
    if (Bindings fixed; relation == "==" && (left.is_constant() || right.is_constant()) &&
                        (left.is_constant() ? right : left).match(left.example(), fixed) &&
                        declared_.contains(fixed.begin()->first)) {
      refuse(fmt::format(
          "export: {} is declared dynamic, but the function uses it as the plain number {}. Pass "
          "it to operations as a size, or leave it out of dynamic_shapes.",
          fixed.begin()->first, fixed.begin()->second));
    }
    add({left, std::string(relation), right, graph_.steps.size(), place()});
  }

  /// Records the step's next argument, and replaces the stand-ins in it with this run's numbers.
  void add_argument(Value& value) {
    Sizes sizes;
    const auto add_size = [&](Int code) { return sizes.emplace_back(size_of(code)).example(); };
    if (auto* list = std::get_if<std::vector<Int>>(&value))
      std::ranges::transform(*list, list->begin(), add_size);
    if (auto* one = std::get_if<Scalar>(&value);
        one != nullptr && one->dtype() == int64 && is_stand_in(one->to<Int>()))
      *one = add_size(one->to<Int>());
    Argument& argument =
        step_.arguments.emplace_back(step_.operation->parameters[step_.arguments.size()], value);
    if (!sizes.empty()) argument.sizes = std::move(sizes);
    for (const Tensor& x : tensors_in(value)) {
      argument.values.push_back(x.defined() ? id_of(x) : no_value);
      if (x.defined()) given_.push_back(x);
    }
  }

  const ExportOptions& options_;
  Graph graph_;
  Step step_;      ///< The step that is being recorded.
  Tensors given_;  ///< The tensors among its arguments.
  std::map<const TensorImpl*, Known> known_;
  std::map<const Storage*, Loan> loans_;
  std::map<Int, Size> stand_ins_;
  std::map<std::string, Int> codes_;
  std::map<char, Int> next_number_;
  std::set<std::string> names_;
  std::set<std::string> required_;
  Bindings declared_;
  std::string refusal_;
  std::string failed_call_;
};

}  // namespace

bool is_identifier(const std::string& name) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::ranges::all_of(name, is_letter) && (name[0] < '0' || name[0] > '9');
}

Graph record(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments,
             const ExportOptions& options) {
  return Recorder(options).run(function, arguments);
}

}  // namespace sievegrad::detail::program
