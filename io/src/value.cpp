#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/value.h>

#include <charconv>

#include "byte_source.h"

namespace sievegrad::io {

using namespace detail;

struct Value::Content {
  Kind kind = Kind::None;
  double real = 0;
  std::string text{};  ///< An integer's digits too.
  sievegrad::Tensor tensor{};
  io::List items{};
  io::Dict entries{};
  std::map<std::string, std::size_t> places{};  ///< Of the entries, by `key_name`.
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
Value::Value(bool flag) : Value(Content{Kind::Bool, flag ? 1.0 : 0.0}) {}
Value::Value(double number) : Value(Content{Kind::Real, number}) {}
Value::Value(std::string text) : Value(Content{.kind = Kind::Text, .text = std::move(text)}) {}
Value::Value(const Tensor& tensor)
    : Value(Content{.kind = tensor.defined() ? Kind::Tensor : Kind::None, .tensor = tensor}) {}
Value::Value(List items) : Value(Content{.kind = Kind::List, .items = std::move(items)}) {}
Value::Value(const std::map<std::string, Tensor>& tensors)
    : Value(Dict(tensors.begin(), tensors.end())) {}

Value::Value(Dict entries) {
  Content content{.kind = Kind::Dict, .entries = std::move(entries)};
  for (const auto& entry : content.entries) {
    if (!content.places.emplace(key_name(entry.first), content.places.size()).second) {
      fail<ValueError>("a dict has the key {} twice.", key_name(entry.first));
    }
  }
  *this = Value(std::move(content));
}

Value Value::tuple(List items) {
  return Value(Content{.kind = Kind::Tuple, .items = std::move(items)});
}

Value Value::integer(const std::string& digits) {
  constexpr std::size_t most_digits = 100;
  const std::string size = digits.substr(digits.starts_with('-') ? 1 : 0);
  if (size.empty() || size.size() > most_digits || (size[0] == '0' && digits != "0") ||
      size.find_first_not_of("0123456789") != std::string::npos) {
    fail<ValueError>("{} is not an integer of up to 100 digits.", in_quotes(digits));
  }
  return Value(Content{.kind = Kind::Integer, .text = digits});
}

Value::Kind Value::kind() const { return content_ ? content_->kind : Kind::None; }

const Value::Content& Value::expect(Kind wanted) const {
  if (kind() != wanted) {
    fail<ValueError>("expected {}, but found {}.", kind_name(wanted), kind_name(kind()));
  }
  return *content_;
}

bool Value::as_bool() const { return expect(Kind::Bool).real != 0; }
std::int64_t Value::as_int() const { return number_from<std::int64_t>(digits()); }
std::uint64_t Value::as_unsigned() const { return number_from<std::uint64_t>(digits()); }
const std::string& Value::digits() const { return expect(Kind::Integer).text; }
const std::string& Value::as_text() const { return expect(Kind::Text).text; }
const Tensor& Value::as_tensor() const { return expect(Kind::Tensor).tensor; }
const Dict& Value::entries() const { return expect(Kind::Dict).entries; }

double Value::as_real() const {
  return kind() == Kind::Integer ? number_from<double>(digits()) : expect(Kind::Real).real;
}

const List& Value::items() const {
  return expect(kind() == Kind::Tuple ? Kind::Tuple : Kind::List).items;
}

bool Value::contains(const Value& key) const {
  return expect(Kind::Dict).places.contains(key_name(key));
}

const Value& Value::at(const Value& key) const {
  if (!contains(key)) fail<ValueError>("there is no entry {}.", key_name(key));
  return entries()[content_->places.at(key_name(key))].second;
}

std::map<std::string, Tensor> Value::tensors() const {
  std::map<std::string, Tensor> found;
  collect_tensors(*this, "", found);
  return found;
}

}  // namespace sievegrad::io
