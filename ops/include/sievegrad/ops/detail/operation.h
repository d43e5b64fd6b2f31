#pragma once

// Each public operation is defined once, beside its code:
//
//     const Operation tril_op(tril, "tril(input, diagonal=0)", "The entries on and below ...",
//                             shapes::of_input, Domain::All);
//     Tensor tril(const Tensor& x, Int diagonal) {
//       return tril_op.call(x, diagonal, [&] { ... });
//     }
//
// The definition enters a table by name, which tracing, saved programs, autocast, summaries and the
// Python bindings read.

#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/core/detail/unknown_sizes.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/fields.h>
#include <sievegrad/ops/detail/meter.h>
#include <sievegrad/ops/detail/shape_rules.h>

#include <tuple>

namespace sievegrad::detail {

namespace tags {
enum Tag : std::uint16_t {
  /// Users expect the result to be a view of the first input; see `finish_view`.
  View = 1,
  /// It may write to an argument, which it then returns.
  Writes = 2,
  /// Whether it returns its input unchanged follows from the types alone, so a program can leave
  /// such a call out.
  Converts = 4,
  /// It does not take zero to zero, so it refuses a plain sparse tensor.
  Fills = 8,
  /// Its value jumps at zeros or ties, as that of floor does.
  Jumps = 16,
  /// Its gradient jumps at zeros or ties, as that of relu does.
  Kinks = 32,
  /// Python's function also takes `dtype`, to which it converts the input and the result.
  TakesDType = 64,
  /// Python's function also takes `inplace`, which writes the result over the input.
  TakesInplace = 128,
  /// It draws random numbers, so in Python it takes a `generator`.
  Draws = 256,
};
}  // namespace tags

/// Where Python shows an operation.
namespace in {
enum Place : std::uint16_t {
  Nowhere = 0,
  Top = 1,            ///< sievegrad.name
  Method = 2,         ///< Tensor.name
  InPlaceMethod = 4,  ///< Tensor.name_, which writes the result over its input
  Functional = 8,     ///< sievegrad.nn.functional.name
  Attention = 16,     ///< sievegrad.nn.attention.name
  Sparse = 32,        ///< sievegrad.sparse.name
  Linalg = 64,        ///< sievegrad.linalg.name
  Masked = 128,       ///< sievegrad.masked.name
  Private = 256,      ///< _core._key, for a function that the package writes in Python
};
}  // namespace in

/// The stored values at which `sievegrad gradcheck` can check an operation.
enum class Domain : std::uint8_t { Unchecked, All, Positive, BelowOne };

/// Tells whether autocast converts the argument at a position, given all of them.
using CastRule = bool (*)(std::span<const Value>, std::size_t);

/// What a definition says besides its signature and its doc. It lists them in any order, and the
/// type of each tells which it is.
struct Traits {
  template <class... Each>
  constexpr explicit Traits(const Each&... each) {
    (add(each), ...);
  }

  /// By default, Python shows an operation as a function and as a method.
  constexpr unsigned python() const { return places.value_or(in::Top | in::Method); }

  /// Without a rule, the result's sizes become new symbols of a program.
  ShapeRule shape = nullptr;
  unsigned tags = 0;
  Precision precision = Precision::Given;
  /// Without a rule, autocast converts every floating argument.
  CastRule is_cast = nullptr;
  /// Without a rule, a summary counts the operations that this one calls.
  CostRule cost = nullptr;
  std::optional<unsigned> places;
  /// With a domain, the command derives its case from the signature: it passes a matrix for each
  /// tensor, each of its dimensions for `dim`, and the defaults.
  Domain domain = Domain::Unchecked;
  /// The command's case as a function of a matrix, for an operation that needs other arguments.
  Tensor (*sample)(const Tensor&) = nullptr;

 private:
  /// Traits that several operations share come first in a list.
  constexpr void add(const Traits& shared) { *this = shared; }
  constexpr void add(ShapeRule rule) { shape = rule; }
  constexpr void add(tags::Tag tag) { tags |= tag; }
  constexpr void add(Precision given) { precision = given; }
  constexpr void add(CastRule rule) { is_cast = rule; }
  constexpr void add(CostRule rule) { cost = rule; }
  constexpr void add(in::Place place) { places = places.value_or(0) | place; }
  constexpr void add(Domain given) { domain = given; }
  constexpr void add(Tensor (*given)(const Tensor&)) { sample = given; }
};

struct Parameter {
  std::string_view name;
  ValueType type;
  bool is_keyword_only = false;
  /// Of a list of tensors, this says that its items may be None.
  bool accepts_none = false;
  /// As the signature spells it. Empty if the argument must be given.
  std::string_view default_text{};
  Value default_value{};
  /// Whether Python also takes its items as separate arguments.
  bool is_variadic = false;
};

/// An entry of the table of operations.
class AnyOperation {
 public:
  AnyOperation(const AnyOperation&) = delete;
  AnyOperation& operator=(const AnyOperation&) = delete;

  /// Calls the public function with one value for each parameter, which must have its type.
  virtual std::vector<Tensor> run(std::span<const Value> arguments) const = 0;
  /// Does the same for an operation whose result is one tensor, and allocates no list for it.
  virtual Tensor run_for_one(std::span<const Value> arguments) const = 0;
  bool has(unsigned tag) const { return (traits.tags & tag) != 0; }

  /// Saved programs hold the key, so it never changes. It is the name, followed by "/" and a word
  /// where overloads share that name.
  std::string_view key;
  std::string_view name;
  std::string_view doc;
  Traits traits;
  std::vector<Parameter> parameters;
  /// How many tensors the result has. Unset for a list.
  std::optional<std::size_t> result_count;

 protected:
  AnyOperation(std::string_view signature, std::string_view summary, const Traits& given,
               const std::vector<ValueType>& types, std::optional<std::size_t> results);
  ~AnyOperation() = default;

  /// Whether autocast, a trace or a meter must see this thread's calls.
  bool is_intercepted() const { return any_interception() && is_intercepted_here(); }
  /// Whether a call with these arguments must first turn its input into float32.
  template <class... Rest>
  bool widens(const Tensor& input, const Rest&... /*rest*/) const {
    return traits.precision == Precision::Widened && input.defined() && is_half(input.dtype());
  }
  static bool widens(const auto&... /*arguments*/) { return false; }
  /// Lets the first of those, or else the widening, handle the call, which then runs again without
  /// it.
  std::vector<Tensor> intercept(std::vector<Value> arguments) const;

 private:
  bool is_intercepted_here() const;
  std::vector<Tensor> run_with_autocast(std::vector<Value> arguments) const;
  Tensor run_widened(std::vector<Value> arguments) const;
};

/// Lives while an operation runs on the meta device. The operation's code reads placeholders, and
/// its shape rule then tells which sizes of the results are unknown.
class MetaCall {
 public:
  explicit MetaCall(std::span<const Input> inputs);
  MetaCall(const MetaCall&) = delete;
  MetaCall& operator=(const MetaCall&) = delete;
  ~MetaCall();

  /// Does nothing inside another operation, since users see only the results of the outermost.
  void mark_unknown_sizes(const AnyOperation& operation, std::span<const Value> arguments,
                          std::span<const Tensor> results) const;

 private:
  bool is_nested_;
  std::optional<UsingPlaceholders> placeholders_;
};

/// In the order of their keys.
[[gnu::visibility("default")]] const std::map<std::string_view, const AnyOperation*>& operations();

/// The definition of `Result function(Arguments...)`. The signature is spelled as in Python, with a
/// name for each argument, or for each field of one that is a struct. `name?` may be None though it
/// has no default, and `*name` is a list of sizes. The result is a tensor, a list of them, or a
/// struct of them.
template <class Result, class... Arguments>
class Operation final : public AnyOperation {
 public:
  template <class... Each>
  Operation(Result (*function)(Arguments...), std::string_view signature, std::string_view summary,
            const Each&... each)
      : AnyOperation(signature, summary, Traits(each...), parameter_types(), count_results()),
        function_(function) {}

  /// The one way into the function, whose work is `body`. Errors take the operation's name, its
  /// tensors share a device, and its result has a place of its own in the graph.
  template <class Body>
  Result call(const std::remove_cvref_t<Arguments>&... arguments, const Body& body) const {
    if (is_intercepted() || widens(arguments...)) return call_boxed(arguments...);
    const ErrorScope scope(name);
    InputList inputs;
    (for_each_field(arguments, [&](const auto& field) { inputs.add(field); }), ...);
    std::optional<MetaCall> meta_call;
    if (check_inputs(inputs.all())) meta_call.emplace(inputs.all());
    // This is a statement of its own, so that the body's temporaries are gone when `finish` looks.
    Result result = body();
    if constexpr (std::is_same_v<Result, Tensor>) {
      result = finish(std::move(result), inputs.all());
      if (has(tags::View)) result = finish_view(std::move(result), *inputs.all()[0].tensor);
    }
    if (meta_call) mark_unknown_sizes(*meta_call, arguments..., result);
    return result;
  }

  std::vector<Tensor> run(std::span<const Value> values) const override {
    return listed(unbox_and_call(values));
  }

  Tensor run_for_one(std::span<const Value> values) const override {
    if constexpr (std::is_same_v<Result, Tensor>) {
      return unbox_and_call(values);
    } else {
      return run(values).at(0);
    }
  }

 private:
  [[gnu::noinline]] Result unbox_and_call(std::span<const Value> values) const {
    Held held;
    const ErrorScope scope(name);
    std::size_t next = 0;
    for_each_argument(held, [&](auto& field) {
      unbox(parameters[next].name, values[next], field);
      ++next;
    });
    return std::apply(function_, held);
  }

  using Held = std::tuple<std::remove_cvref_t<Arguments>...>;
  static constexpr bool is_list = std::is_same_v<Result, std::vector<Tensor>>;

  template <class Visit>
  static void for_each_argument(Held& held, const Visit& visit) {
    std::apply([&](auto&... argument) { (for_each_field(argument, visit), ...); }, held);
  }

  [[gnu::cold]] static std::vector<ValueType> parameter_types() {
    std::vector<ValueType> types;
    Held held;
    for_each_argument(held, [&]<class T>(T& /*field*/) { types.push_back(value_type<T>()); });
    return types;
  }

  static std::optional<std::size_t> count_results() {
    if constexpr (std::is_aggregate_v<Result>) return field_count<Result>();
    return is_list ? std::nullopt : std::optional(1);
  }

  static std::vector<Tensor> listed(Result result) {
    if constexpr (is_list) {
      return result;
    } else {
      std::vector<Tensor> list;
      for_each_field(result, [&](Tensor& x) { list.push_back(std::move(x)); });
      return list;
    }
  }

  static std::vector<Value> values_from(const std::remove_cvref_t<Arguments>&... arguments) {
    std::vector<Value> values;
    (for_each_field(arguments, [&](const auto& field) { values.push_back(boxed(field)); }), ...);
    return values;
  }

  [[gnu::cold, gnu::noinline]] void mark_unknown_sizes(
      const MetaCall& call, const std::remove_cvref_t<Arguments>&... arguments,
      const Result& result) const {
    call.mark_unknown_sizes(*this, values_from(arguments...), listed(result));
  }

  [[gnu::cold, gnu::noinline]] Result call_boxed(
      const std::remove_cvref_t<Arguments>&... arguments) const {
    std::vector<Tensor> list = intercept(values_from(arguments...));
    if constexpr (is_list) {
      return list;
    } else {
      Result result;
      auto next = list.begin();
      for_each_field(result, [&](Tensor& x) { x = std::move(*next++); });
      return result;
    }
  }

  Result (*function_)(Arguments...);
};

template <auto member>
struct MemberCall;
template <class Result, class... Arguments, Result (Tensor::*member)(Arguments...) const>
struct MemberCall<member> {
  static Result call(const Tensor& self, Arguments... arguments) {
    return (self.*member)(arguments...);
  }
};

/// A member of Tensor as a function that takes the tensor first.
template <auto member>
inline constexpr auto as_function = MemberCall<member>::call;

/// Records the host's data, which `make` turns into a tensor, as a constant that each replay
/// copies.
Tensor traced_constant(const std::function<Tensor()>& make);

}  // namespace sievegrad::detail
