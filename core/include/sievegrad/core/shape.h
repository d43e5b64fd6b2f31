#pragma once

// The list type for shapes, strides and dimensions.

#include <sievegrad/core/error.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {

/// A short list of sizes, strides or dimensions, held without allocating.
class Shape {
 public:
  /// A tensor has at most this many dimensions.
  static constexpr std::int64_t max_rank = 12;
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  /// One number, a braced list and a vector all convert implicitly.
  Shape() = default;
  Shape(std::int64_t only) { push_back(only); }
  Shape(std::initializer_list<std::int64_t> items) : Shape(items.begin(), items.end()) {}
  Shape(const std::vector<std::int64_t>& items) {
    for (const std::int64_t item : items) push_back(item);
  }
  explicit Shape(const_iterator first, const_iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  /// These work as in `std::vector`. Positions are not checked.
  std::int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* begin() { return items_.data(); }
  std::int64_t* end() { return begin() + size_; }
  const_iterator begin() const { return items_.data(); }
  const_iterator end() const { return begin() + size_; }
  std::int64_t& operator[](std::int64_t i) { return begin()[i]; }
  std::int64_t operator[](std::int64_t i) const { return begin()[i]; }
  std::int64_t& back() { return end()[-1]; }
  std::int64_t back() const { return end()[-1]; }

  /// These change the list. Growing past `max_rank` throws ShapeError.
  void push_back(std::int64_t item) {
    if (size_ >= max_rank) throw ShapeError("a tensor has at most 12 dimensions. Merge some.");
    begin()[size_++] = item;
  }
  void insert(std::int64_t position, std::int64_t item) {
    push_back(item);
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase(std::int64_t position) {
    std::rotate(begin() + position, begin() + position + 1, end());
    --size_;
  }

  /// Whether both hold the same numbers.
  bool operator==(const Shape& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<std::int64_t, max_rank> items_{};
  std::int64_t size_ = 0;
};

/// Dimensions of a tensor; negative ones count from the last.
using Dims = Shape;

/// The list in brackets, such as "[2, 3]".
std::string to_string(const Shape& shape);

}  // namespace sievegrad
#pragma GCC visibility pop
