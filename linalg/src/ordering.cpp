// Orders of elimination that keep a factor sparse, from Eigen and from METIS.

#include <metis.h>
#include <sievegrad/core/detail/mutex.h>

#include <Eigen/OrderingMethods>
#include <cstdlib>
#include <numeric>

#include "symbolic.h"

namespace sievegrad::detail {
namespace {

/// METIS seeds the C library's `rand` and draws from it. While this lives, it does so alone among
/// our threads, and on a state of its own, so the program's sequence goes on undisturbed.
class PrivateRand {
 public:
  PrivateRand() : lock_(mutex), programs_state_(initstate(1, state.data(), state.size())) {}
  PrivateRand(const PrivateRand&) = delete;
  PrivateRand& operator=(const PrivateRand&) = delete;
  ~PrivateRand() { setstate(programs_state_); }

 private:
  static constinit inline Mutex mutex;
  alignas(std::int32_t) static constinit inline std::array<char, 128> state{};
  std::lock_guard<Mutex> lock_;
  char* programs_state_;
};

/// Empty if METIS fails.
std::vector<int> nested_dissection_order(const AdjacencyGraph& graph) {
  std::vector<idx_t> offsets(graph.offsets.begin(), graph.offsets.end());
  std::vector<idx_t> neighbours(graph.neighbours.begin(), graph.neighbours.end());
  std::vector<idx_t> order(graph.size());
  std::vector<idx_t> steps(graph.size());
  idx_t whole_size = 0;
  const PrivateRand private_rand;
  // For one processor this orders as METIS_NodeND does, but that replaces the program's handlers of
  // SIGTERM and SIGABRT.
  if (METIS_NodeNDP(graph.size(), offsets.data(), neighbours.data(), nullptr, 1, nullptr,
                    order.data(), steps.data(), &whole_size) != METIS_OK) {
    return {};
  }
  return {order.begin(), order.end()};
}

}  // namespace

std::vector<int> minimum_degree_order(const AdjacencyGraph& graph) {
  const int side = graph.size();
  Eigen::SparseMatrix<float> lower(side, side);
  lower.reserve(std::ssize(graph.neighbours) / 2 + side);
  std::vector<int> rows;
  for (int vertex = 0; vertex < side; ++vertex) {
    rows.assign(1, vertex);  // Eigen needs the diagonal.
    std::ranges::copy_if(graph.neighbours_of(vertex), std::back_inserter(rows),
                         [&](int row) { return row > vertex; });
    std::ranges::sort(rows);
    lower.startVec(vertex);
    for (const int row : rows) lower.insertBack(row, vertex) = 1;
  }
  lower.finalize();
  Eigen::AMDOrdering<int>::PermutationType order;
  Eigen::AMDOrdering<int>()(lower.selfadjointView<Eigen::Lower>(), order);
  return {order.indices().begin(), order.indices().end()};
}

EliminationTree fill_reducing_tree(const AdjacencyGraph& graph) {
  const auto edges = static_cast<double>(graph.neighbours.size());
  if (graph.size() <= 16 || edges > 0.5 * graph.size() * graph.size()) {  // It will be full anyway.
    std::vector<int> natural(graph.size());
    std::iota(natural.begin(), natural.end(), 0);
    return {graph, natural};
  }
  EliminationTree by_degree(graph, minimum_degree_order(graph));
  // METIS takes about 5 microseconds a vertex, and saves up to half of the work. At this bound it
  // repays that in some fifty factorisations (AMD Zen 5).
  if (by_degree.multiply_adds() <= std::max(1e4 * graph.size(), 100 * edges)) return by_degree;
  const std::vector<int> order = nested_dissection_order(graph);
  if (order.empty()) return by_degree;
  EliminationTree dissected(graph, order);
  return std::move(dissected.multiply_adds() < by_degree.multiply_adds() ? dissected : by_degree);
}

}  // namespace sievegrad::detail
