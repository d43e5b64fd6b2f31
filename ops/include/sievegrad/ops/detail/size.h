#pragma once

#include <sievegrad/core/detail/view.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

namespace sievegrad::detail::program {

using Bindings = std::map<std::string, Int>;

/// A whole number, a symbol, or a formula of them, with its value in the traced run.
class Size {
 public:
  Size(Int number = 0);
  static Size symbol(const std::string& name, Int example);
  /// `op` is one of + - * / %, and the last two round down.
  static Size combined(char op, const Size& left, const Size& right);

  bool is_constant() const { return op_ == constant; }
  bool is_formula() const { return left_ != nullptr; }
  // Of a formula.
  char op() const { return op_; }
  const Size& left() const { return *left_; }
  const Size& right() const { return *right_; }

  Int example() const { return example_; }
  const std::string& text() const { return text_; }

  /// Unset if a symbol is unbound.
  std::optional<Int> value(const Bindings& bindings) const;
  /// Whether this can be `actual`. Binds the one unbound symbol that this determines.
  bool match(Int actual, Bindings& bindings) const;

  /// The same formula, not just the same value.
  bool operator==(const Size& other) const { return text_ == other.text_; }

 private:
  static constexpr char constant = '0';
  static constexpr char named = 'n';

  char op_ = constant;
  Int example_;
  std::string text_;
  std::shared_ptr<const Size> left_, right_;
};

inline Size operator+(const Size& a, const Size& b) { return Size::combined('+', a, b); }
inline Size operator*(const Size& a, const Size& b) { return Size::combined('*', a, b); }
inline Size operator/(const Size& a, const Size& b) { return Size::combined('/', a, b); }

/// `relation` is one of == != < <= > >=.
bool relation_holds(Int left, std::string_view relation, Int right);
std::string_view opposite_relation(std::string_view relation);

}  // namespace sievegrad::detail::program
