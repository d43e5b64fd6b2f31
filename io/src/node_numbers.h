#pragma once

#include <sievegrad/core/detail/fail.h>

#include <unordered_map>

#include "cell_splitter.h"

namespace sievegrad::detail {

/// From the cells that stand for an edge list's nodes to rows of its matrix.
class NodeNumbers {
 public:
  /// The square of this is the largest that fits 63 bits.
  static constexpr Int most = 3'037'000'499;

  /// With `by_name`, nodes are numbered in order of first appearance. Else they keep their numbers.
  NodeNumbers(bool by_name, std::optional<Int> count)
      : by_name_(by_name), bound_(count.value_or(most)), count_(count.value_or(0)) {
    if (bound_ < 0 || bound_ > most) {
      fail<ValueError>("nodes is {}, but must be from 0 to {}.", bound_, most);
    }
  }

  Int number_of(const Lines& lines, std::string_view cell) {
    const Int node = by_name_ ? number_by_name(lines, cell) : written_number(lines, cell);
    if (node >= bound_ && bound_ < most) {
      lines.refuse(
          fmt::format("the node {} needs {} rows, but nodes is {}. Raise it, or leave it out",
                      in_quotes(cell), node + 1, bound_));
    }
    count_ = std::max(count_, node + 1);
    return node;
  }

  /// The count that was given, or else as many as the numbers so far need.
  Int count() const { return count_; }
  std::vector<std::string> names() && { return std::move(names_); }

 private:
  static Int written_number(const Lines& lines, std::string_view cell) {
    const Int node = starts_as_number(cell) ? lines.whole_number(cell) : -1;
    if (node >= 0 && node < most) return node;
    lines.refuse(fmt::format(
        "a node is {}, and not a number from 0 to {}. If it is a node's name, have the nodes "
        "numbered with read_edges(return_names=True) or --names. If the line is no edge, start it "
        "with '# '",
        in_quotes(cell), most - 1));
  }

  Int number_by_name(const Lines& lines, std::string_view cell) {
    // Text that is pasted from the web has no-break spaces, which look like any other.
    constexpr std::string_view no_break_space = "\u00A0";
    std::string key;
    std::string_view rest = cell;
    for (std::size_t at = 0; (at = rest.find(no_break_space)) != std::string_view::npos;) {
      key.append(rest.substr(0, at)).push_back(' ');
      rest.remove_prefix(at + no_break_space.size());
    }
    const auto [entry, is_new] = numbers_.try_emplace(key.append(rest), std::ssize(names_));
    if (!is_new) return entry->second;
    lines.check_no_spreadsheet_error(cell);
    // Rounding would have given several nodes one name. Without the plus, it may be a gene's name.
    if (cell.find('+') != std::string_view::npos && parse_real(cell)) lines.check_not_rounded(cell);
    if (!is_utf8(cell)) {
      lines.refuse(
          fmt::format("the name {} is not UTF-8. Save the file as UTF-8", in_quotes(cell)));
    }
    names_.emplace_back(cell);
    return entry->second;
  }

  bool by_name_;
  Int bound_;
  Int count_;
  std::unordered_map<std::string, Int> numbers_;
  std::vector<std::string> names_;
};

}  // namespace sievegrad::detail
