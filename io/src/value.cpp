#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/value.h>

#include <charconv>
#include <variant>

#include "byte_source.h"

namespace sievegrad::io {

using namespace detail;

struct Value::Content {
  struct Table {
    io::Dict entries;
    std::map<std::string, std::size_t> places{};  ///< By `key_name`.
  };

  Kind kind = Kind::None;
  /// An integer is its digits.
  std::variant<bool, double, std::string, sievegrad::Tensor, io::List, std::shared_ptr<const Table>>
      held{};

  const Table& table() const { return *std::get<std::shared_ptr<const Table>>(held); }
};

namespace {

std::string_view kind_name(Value::Kind kind) {
  constexpr std::array names{"None",     "a bool", "an integer", "a real number", "text",
                             "a tensor", "a list", "a tuple",    "a dict"};
  return names.at(static_cast<std::size_t>(kind));
}

/// Tells 1 from "1".
std::string key_name(const Value& key) {
  if (key.kind() == Value::Kind::Text) return fmt::format("'{}'", key.as_text());
  if (key.kind() == Value::Kind::Integer) return key.digits();
  fail<ValueError>("a dict's keys are text or integers, not {}.", kind_name(key.kind()));
}

template <class Number>
Number number_from(const std::string& digits) {
  Number number{};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
    fail<ValueError>("the integer {} is out of range.", digits);
  }
  return number;
}

void collect_tensors(const Value& value, const std::string& path,
                     std::map<std::string, Tensor>& found) {
  const std::string prefix = path.empty() ? "" : path + ".";
  if (value.kind() == Value::Kind::Tensor) {
    if (!found.emplace(path, value.as_tensor()).second) {
      fail<ValueError>("two tensors have the dotted name '{}'. Take them by their keys.", path);
    }
  } else if (value.kind() == Value::Kind::Dict) {
    for (const auto& [key, inner] : value.entries()) {
      collect_tensors(
          inner, prefix + (key.kind() == Value::Kind::Text ? key.as_text() : key.digits()), found);
    }
  } else if (value.kind() == Value::Kind::List || value.kind() == Value::Kind::Tuple) {
    for (std::size_t at = 0; at < value.items().size(); ++at) {
      collect_tensors(value.items()[at], prefix + std::to_string(at), found);
    }
  }
}

}  // namespace

Value::Value(Content&& content) : content_(std::make_shared<const Content>(std::move(content))) {}
Value::Value() : Value(Content{}) {}
Value::Value(bool flag) : Value(Content{Kind::Bool, flag}) {}
Value::Value(double number) : Value(Content{Kind::Real, number}) {}
Value::Value(std::string text) : Value(Content{Kind::Text, std::move(text)}) {}
Value::Value(const Tensor& tensor)
    : Value(Content{tensor.defined() ? Kind::Tensor : Kind::None, tensor}) {}
Value::Value(List items) : Value(Content{Kind::List, std::move(items)}) {}
Value::Value(const std::map<std::string, Tensor>& tensors)
    : Value(Dict(tensors.begin(), tensors.end())) {}

Value::Value(Dict entries) {
  Content::Table table{std::move(entries)};
  for (const auto& entry : table.entries) {
    if (!table.places.emplace(key_name(entry.first), table.places.size()).second) {
      fail<ValueError>("a dict has the key {} twice.", key_name(entry.first));
    }
  }
  *this = Value(Content{Kind::Dict, std::make_shared<const Content::Table>(std::move(table))});
}

Value Value::tuple(List items) { return Value(Content{Kind::Tuple, std::move(items)}); }

Value Value::integer(const std::string& digits) {
  constexpr std::size_t most_digits = 100;
  const std::string size = digits.substr(digits.starts_with('-') ? 1 : 0);
  if (size.empty() || size.size() > most_digits || (size[0] == '0' && digits != "0") ||
      size.find_first_not_of("0123456789") != std::string::npos) {
    fail<ValueError>("{} is not an integer of up to 100 digits.", in_quotes(digits));
  }
  return Value(Content{Kind::Integer, digits});
}

Value::Kind Value::kind() const { return content_ ? content_->kind : Kind::None; }

const Value::Content& Value::expect(Kind wanted) const {
  if (kind() != wanted) {
    fail<ValueError>("expected {}, but found {}.", kind_name(wanted), kind_name(kind()));
  }
  return *content_;
}

bool Value::as_bool() const { return std::get<bool>(expect(Kind::Bool).held); }
std::int64_t Value::as_int() const { return number_from<std::int64_t>(digits()); }
std::uint64_t Value::as_unsigned() const { return number_from<std::uint64_t>(digits()); }
const std::string& Value::digits() const {
  return std::get<std::string>(expect(Kind::Integer).held);
}
const std::string& Value::as_text() const { return std::get<std::string>(expect(Kind::Text).held); }
const Tensor& Value::as_tensor() const { return std::get<Tensor>(expect(Kind::Tensor).held); }
const Dict& Value::entries() const { return expect(Kind::Dict).table().entries; }

double Value::as_real() const {
  return kind() == Kind::Integer ? number_from<double>(digits())
                                 : std::get<double>(expect(Kind::Real).held);
}

const List& Value::items() const {
  return std::get<List>(expect(kind() == Kind::Tuple ? Kind::Tuple : Kind::List).held);
}

bool Value::contains(const Value& key) const {
  return expect(Kind::Dict).table().places.contains(key_name(key));
}

const Value& Value::at(const Value& key) const {
  if (!contains(key)) fail<ValueError>("there is no entry {}.", key_name(key));
  return entries()[content_->table().places.at(key_name(key))].second;
}

std::map<std::string, Tensor> Value::tensors() const {
  std::map<std::string, Tensor> found;
  collect_tensors(*this, "", found);
  return found;
}

}  // namespace sievegrad::io
