#pragma once

// The symbolic sizes of results. Replay checks each of them, so a rule that is missing costs only
// precision: the sizes become new symbols.

#include "graph.h"

namespace sievegrad::detail::program {

/// Unset where only a run can tell.
using Prediction = std::vector<std::optional<Size>>;

/// One item for each dimension of the result, whose type has its `traced` sizes.
Prediction predict_shape(const Graph& graph, const Step& step, std::size_t result,
                         const Type& traced);

/// The operand whose stored count the result has on every pattern, or `no_value`.
ValueId count_source(const Graph& graph, const Step& step, const Type& traced);

/// The two sizes that a product sums over.
std::optional<std::pair<Size, Size>> inner_sizes(const Graph& graph, const Step& step);

}  // namespace sievegrad::detail::program
