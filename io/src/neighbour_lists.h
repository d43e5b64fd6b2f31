#pragma once

#include <algorithm>
#include <unordered_set>

#include "cell_splitter.h"

namespace sievegrad::detail {

/// Tells whether lines of one length look like lists of neighbours, such as the k nearest: each
/// node has one line, and the cells after its target are other nodes, from all over the graph.
class NeighbourLists {
 public:
  void add(const Cells& cells) {
    if (!is_possible_) return;
    const std::optional<double> source = parse_real(cells[0]);
    is_possible_ = cells.size() > 2 && source && sources_.insert(*source).second;
    for (std::size_t at = 2; is_possible_ && at < cells.size(); ++at) {
      const std::optional<double> node = parse_real(cells[at]);
      is_possible_ = node && cells[at] != cells[1];
      if (node) further_.insert(*node);
    }
  }

  bool fit() const {
    return is_possible_ && sources_.size() > 2 && 2 * further_.size() >= sources_.size() &&
           std::ranges::all_of(further_, [&](double node) { return sources_.contains(node); });
  }

 private:
  bool is_possible_ = true;
  std::unordered_set<double> sources_;
  std::unordered_set<double> further_;
};

}  // namespace sievegrad::detail
