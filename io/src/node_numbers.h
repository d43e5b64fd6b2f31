#pragma once

#include <unordered_map>

#include "line_reader.h"

namespace sievegrad::detail {

/// From the cells that stand for an edge list's nodes to rows of its matrix.
class NodeNumbers {
 public:
  /// The square of this is the largest that fits 63 bits.
  static constexpr Int most = 3'037'000'499;

  /// With `by_name`, nodes are numbered in order of first appearance. Else they keep their numbers.
  NodeNumbers(bool by_name, std::optional<Int> count);

  Int number_of(const Lines& lines, std::string_view cell);
  /// The count that was given, or else as many as the numbers so far need.
  Int count() const { return count_; }
  std::vector<std::string> names() && { return std::move(names_); }

 private:
  static Int written_number(const Lines& lines, std::string_view cell);
  Int number_by_name(const Lines& lines, std::string_view cell);

  bool by_name_;
  Int bound_;
  Int count_;
  std::unordered_map<std::string, Int> numbers_;
  std::vector<std::string> names_;
};

}  // namespace sievegrad::detail
