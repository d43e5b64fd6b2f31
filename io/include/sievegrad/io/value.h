#pragma once

// The nested values that `save` writes and `load` returns.

#include <sievegrad/core/tensor.h>

#include <map>
#include <string>

#pragma GCC visibility push(default)
namespace sievegrad::io {

class Value;
/// The items of a list or a tuple.
using List = std::vector<Value>;
/// A dict's entries, in the order given. Keys are text or integers, and distinct.
using Dict = std::vector<std::pair<Value, Value>>;

/// What `save` writes and `load` gives: a plain value, a tensor, or a list or dict of further
/// values. It never changes, and copies are cheap. An accessor of the wrong kind throws ValueError.
class Value {
 public:
  /// What a value can hold.
  enum class Kind : std::uint8_t { None, Bool, Integer, Real, Text, Tensor, List, Tuple, Dict };

  /// None, a bool, an integer or a real number.
  Value();
  Value(bool flag);
  Value(std::integral auto number) : Value(integer(std::to_string(number))) {}
  Value(double number);
  /// Text in UTF-8.
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  /// Other pointers would pass for bools.
  Value(const void*) = delete;
  /// A tensor, or None if it is undefined.
  Value(const Tensor& tensor);
  /// A list or a dict.
  Value(List items);
  Value(Dict entries);
  /// A dict of tensors, such as a module's `state_dict()`.
  Value(const std::map<std::string, Tensor>& tensors);
  /// A list that Python reads as a tuple.
  static Value tuple(List items);
  /// An integer of up to 100 decimal digits, such as a generator's state.
  static Value integer(const std::string& digits);

  /// What this value holds.
  Kind kind() const;
  /// The bool, or the integer if it fits the type.
  bool as_bool() const;
  std::int64_t as_int() const;
  std::uint64_t as_unsigned() const;
  /// An integer of any size, in decimal.
  const std::string& digits() const;
  /// The real number, or an integer as one.
  double as_real() const;
  /// The text, or the tensor.
  const std::string& as_text() const;
  const Tensor& as_tensor() const;
  /// The items of a list or a tuple.
  const List& items() const;
  /// The entries of a dict.
  const Dict& entries() const;

  /// Whether a dict has `key`.
  bool contains(const Value& key) const;
  /// A dict's value under `key`.
  const Value& at(const Value& key) const;
  /// Every tensor within, under its keys and positions joined by dots.
  std::map<std::string, Tensor> tensors() const;

 private:
  struct Content;
  explicit Value(Content&& content);
  const Content& expect(Kind wanted) const;

  std::shared_ptr<const Content> content_;
};

}  // namespace sievegrad::io
#pragma GCC visibility pop
