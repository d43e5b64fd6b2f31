#include <fmt/ranges.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/detail/value.h>

namespace sievegrad::detail {

std::size_t choice_named(std::string_view name, const std::string& given,
                         const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, given);
  if (found != choices.end()) return found - choices.begin();
  fail<ValueError>("{} is '{}', but must be {} or '{}'.", name, given,
                   fmt::format("'{}'", fmt::join(choices.begin(), choices.end() - 1, "', '")),
                   choices.back());
}

std::vector<Int> flattened(const std::vector<Index>& indices) {
  std::vector<Int> numbers;
  for (const Index& index : indices) {
    const Slice& range = index.slice();
    if (const std::optional<Int>& position = index.position()) {
      numbers.insert(numbers.end(), {1, *position, 0, 0});
    } else {
      numbers.insert(numbers.end(), {0, range.start, range.stop, range.step});
    }
  }
  return numbers;
}

std::vector<Index> indices_from(const std::vector<Int>& numbers) {
  std::vector<Index> indices;
  for (std::size_t i = 0; i + 3 < numbers.size(); i += 4) {
    const Slice range{numbers[i + 1], numbers[i + 2], numbers[i + 3]};
    indices.push_back(numbers[i] == 0 ? Index(range) : Index(range.start));
  }
  return indices;
}

std::span<Tensor> tensors_in(Value& value) {
  if (auto* list = std::get_if<std::vector<Tensor>>(&value)) return *list;
  Tensor* one = std::get_if<Tensor>(&value);
  return {one, one == nullptr ? 0U : 1U};
}

std::span<const Tensor> tensors_in(const Value& value) {
  return tensors_in(const_cast<Value&>(value));
}

}  // namespace sievegrad::detail
