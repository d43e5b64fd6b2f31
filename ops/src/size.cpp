#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/detail/size.h>

namespace sievegrad::detail::program {
namespace {

Int computed(char op, Int left, Int right) {
  Int result = 0;
  const bool is_invalid = op == '+'   ? __builtin_add_overflow(left, right, &result)
                          : op == '-' ? __builtin_sub_overflow(left, right, &result)
                          : op == '*' ? __builtin_mul_overflow(left, right, &result)
                                      : right == 0 || left == INT64_MIN;
  if (is_invalid) fail<ValueError>("the size {} {} {} is no 64-bit integer.", left, op, right);
  if (op != '/' && op != '%') return result;
  const Int quotient = left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
  return op == '/' ? quotient : left - quotient * right;
}

}  // namespace

Size::Size(Int number) : example_(number), text_(std::to_string(number)) {}

Size Size::symbol(const std::string& name, Int example) {
  Size size(example);
  size.op_ = named;
  size.text_ = name;
  return size;
}

Size Size::combined(char op, const Size& left, const Size& right) {
  Size size(computed(op, left.example_, right.example_));
  if (left.is_constant() && right.is_constant()) return size;
  if ((op == '+' || op == '*') && left.is_constant()) return combined(op, right, left);
  if (op == '+' && right.is_constant() && right.example_ < 0)
    return combined('-', left, computed('-', 0, right.example_));
  if (op != '%' && right == (op == '+' || op == '-' ? 0 : 1)) return left;
  if (op == '/' && left.op_ == '*' && *left.right_ == right) return *left.left_;
  if (op == '-' && left.op_ == '+' && *left.right_ == right) return *left.left_;
  const auto term = [](const Size& part) {
    return part.left_ ? '(' + part.text_ + ')' : part.text_;
  };
  size.op_ = op;
  size.text_ = fmt::format("{} {} {}", term(left), op == '/' ? "//" : std::string{op}, term(right));
  size.left_ = std::make_shared<Size>(left);
  size.right_ = std::make_shared<Size>(right);
  return size;
}

std::optional<Int> Size::value(const Bindings& bindings) const {
  if (is_constant()) return example_;
  if (op_ == named) {
    const auto found = bindings.find(text_);
    return found == bindings.end() ? std::nullopt : std::optional(found->second);
  }
  const std::optional<Int> left = left_->value(bindings);
  const std::optional<Int> right = right_->value(bindings);
  return left && right ? std::optional(computed(op_, *left, *right)) : std::nullopt;
}

bool Size::match(Int actual, Bindings& bindings) const {
  if (const std::optional<Int> known = value(bindings)) return *known == actual;
  if (op_ == named) return bindings.emplace(text_, actual).second;
  const std::optional<Int> right = right_->value(bindings);
  if (!right || op_ == '/' || op_ == '%') return false;
  if (op_ == '*')
    return *right != 0 && computed('%', actual, *right) == 0 &&
           left_->match(actual / *right, bindings);
  return left_->match(computed(op_ == '+' ? '-' : '+', actual, *right), bindings);
}

bool relation_holds(Int left, std::string_view relation, Int right) {
  if (relation == "!=") return left != right;
  return left == right ? relation.ends_with('=') : relation.starts_with(left < right ? '<' : '>');
}

std::string_view opposite_relation(std::string_view relation) {
  constexpr std::array<std::string_view, 6> pairs{"==", "!=", "<", ">=", ">", "<="};
  return pairs.at((std::ranges::find(pairs, relation) - pairs.begin()) ^ 1);
}

}  // namespace sievegrad::detail::program
