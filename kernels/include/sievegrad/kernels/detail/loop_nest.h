#pragma once

#include <sievegrad/core/detail/view.h>

#include <algorithm>
#include <array>

namespace sievegrad::detail {

/// The fewest nested loops that visit `Count` views of one shape together, outermost first, in the
/// memory order of the first view. There is always at least one loop.
template <std::size_t Count>
struct LoopNest {
  Shape sizes;
  std::array<Shape, Count> strides;

  explicit LoopNest(const std::array<const View*, Count>& views) {
    const View& lead = *views[0];
    Dims order;
    for (Int d = 0; d < lead.shape.size(); ++d) {
      if (lead.shape[d] == 1) continue;
      const auto* finer = std::find_if(order.begin(), order.end(), [&](Int other) {
        return lead.strides[other] < lead.strides[d];
      });
      order.insert(finer - order.begin(), d);
    }
    for (const Int d : order) {
      bool merges = !sizes.empty();
      for (std::size_t v = 0; merges && v < Count; ++v) {
        merges = strides[v].back() == views[v]->strides[d] * lead.shape[d];
      }
      if (!merges) add_loop();
      sizes.back() *= lead.shape[d];
      for (std::size_t v = 0; v < Count; ++v) strides[v].back() = views[v]->strides[d];
    }
    if (sizes.empty()) add_loop();
  }

 private:
  void add_loop() {
    sizes.push_back(1);
    for (Shape& steps : strides) steps.push_back(1);
  }
};

}  // namespace sievegrad::detail
