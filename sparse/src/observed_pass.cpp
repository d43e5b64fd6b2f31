#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/observed_pass.h>
#include <sievegrad/sparse/detail/shaping.h>

#include <utility>

namespace sievegrad::detail {
namespace {

thread_local ObservedPass* innermost_pass = nullptr;

bool keeps_values(const Node& node) {
  return node.passes_values_through() || node.name() == "reshape";
}

/// The one input of a node that keeps its values or multiplies them by constants. Else null.
const Node* proportional_input(const Node& node) {
  if (keeps_values(node)) return node.inputs[0].node.get();
  if (node.name() != "mul" || node.inputs.size() != 2) return nullptr;
  const Node* first = node.inputs[0].node.get();
  const Node* second = node.inputs[1].node.get();
  return first == nullptr ? second : second == nullptr ? first : nullptr;
}

/// Whether `node` is |w| or w w for the leaf w, as in a penalty. Their slope at zero is zero, so
/// they add nothing to the gradient at unstored positions.
bool is_flat_at_zero(const Node& node, const Node* accumulator) {
  const auto is_of_leaf = [&](const Edge& input) {
    const Node* at = input.node.get();
    while (at != nullptr && at != accumulator) at = proportional_input(*at);
    return at != nullptr;
  };
  return (node.name() == "abs" || node.name() == "mul") &&
         std::ranges::all_of(node.inputs, is_of_leaf);
}

/// How often `weight` was transposed to give the Structure of `matrix`, if it was. Only COO gets a
/// new Structure by that, and keeps it as a plan, so that this finds the very same one.
std::optional<Int> count_transposes(const Tensor& weight, const Pattern& matrix) {
  constexpr Int most_transposes = 4;
  if (weight.dim() != 2 || !weight.is_sparse()) return std::nullopt;
  if (&pattern_of(weight).structure() == &matrix.structure()) return 0;
  if (weight.layout() != sparse_coo) return std::nullopt;
  Tensor turned = wrap(values_of(weight).alias(), pattern_of(weight));
  for (Int count = 0; count < most_transposes; ++count) {
    if (&matrix_plan(pattern_of(turned)).matrix.structure() == &matrix.structure()) return count;
    turned = sparse_permute(turned, {1, 0});
  }
  return std::nullopt;
}

}  // namespace

Observed::Observed(Pattern on, const Array& values)
    : pattern(std::move(on)), source(edge_of(values).node.get()), input(source) {}

Observed Observed::through(const Array& values) const {
  Observed use = *this;
  use.input = edge_of(values).node.get();
  return use;
}

Observed Observed::transposed() const {
  Observed use = *this;
  use.pattern = pattern.transposed();
  return use;
}

ObservedPass::ObservedPass(const std::vector<Edge>& roots) : outer_(innermost_pass) {
  if (ProductObserver::any_alive()) {
    std::vector<const Node*> unvisited;
    const auto follow = [&](const Edge& edge, const Node* reader) {
      if (!edge.node) return;
      std::vector<const Node*>& readers = readers_[edge.node.get()];
      if (readers.empty()) unvisited.push_back(edge.node.get());
      readers.push_back(reader);
    };
    for (const Edge& root : roots) follow(root, nullptr);
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (const Edge& input : node->inputs) follow(input, node);
      const auto* accumulator = dynamic_cast<const Accumulator*>(node);
      if (accumulator == nullptr) continue;
      for (const auto& observer : observers_of(accumulator->leaf())) {
        if (!requires_grad(raw_values(observer->weight()))) continue;
        observer->begin_pass();
        watches_[node].observers.push_back(observer);
        watches_[node].weight = observer->weight();
      }
    }
  }
  innermost_pass = watches_.empty() ? nullptr : this;
}

ObservedPass::~ObservedPass() {
  innermost_pass = outer_;
  for (const auto& entry : watches_) {
    for (const auto& observer : entry.second.observers) observer->abandon_pass();
  }
}

ObservedPass* ObservedPass::current() { return innermost_pass; }

void ObservedPass::finish() {
  for (auto& [accumulator, watch] : watches_) {
    watch.added.is_partial = !is_accounted_for(accumulator);
    while (!watch.observers.empty()) {
      const std::shared_ptr<ProductObserver> observer = std::move(watch.observers.back());
      watch.observers.pop_back();
      observer->end_pass(watch.added);
    }
  }
}

ObservedPass::Watch* ObservedPass::watch_behind(const Observed& use, Int& sorts) {
  const Node* node = use.source;
  while (node != nullptr && (keeps_values(*node) || node->name() == "segment_sum")) {
    if (!keeps_values(*node)) ++sorts;
    node = node->inputs[0].node.get();
  }
  const auto found = watches_.find(node);
  return found == watches_.end() ? nullptr : &found->second;
}

void ObservedPass::mark_reported(const Observed& use) {
  ++reported_edges_[use.input];
  for (const Node* node = use.input; !node->inputs.empty(); node = node->inputs[0].node.get()) {
    reported_nodes_.insert(node);
  }
}

void ObservedPass::add_product(const Observed& matrix, const Array& x, const Array& dy) {
  Int sorts = 0;
  Watch* watch = watch_behind(matrix, sorts);
  if (watch == nullptr) return;
  const std::optional<Int> transposes = count_transposes(watch->weight, matrix.pattern);
  if (!transposes || sorts > *transposes) return;
  // Copies, since both may be written to before they are read. A layer's are column-major.
  GradientRecord::Term term{compute::clone(dy.transposed()).transposed(),
                            compute::clone(x.transposed()).transposed()};
  if (matrix.pattern.by_column() != (*transposes % 2 == 1)) std::swap(term.rows, term.columns);
  watch->added.terms.push_back(std::move(term));
  mark_reported(matrix);
}

void ObservedPass::add_convolution(const Observed& weight, const FilterGradient& gradient) {
  Int sorts = 0;
  Watch* watch = watch_behind(weight, sorts);
  if (watch == nullptr || sorts > 0 || weight.pattern != pattern_of(watch->weight)) return;
  watch->added.convolutions.push_back(
      {gradient.job, compute::clone(gradient.x), compute::clone(gradient.dy)});
  mark_reported(weight);
}

bool ObservedPass::is_accounted_for(const Node* accumulator) const {
  std::vector<const Node*> unvisited{accumulator};
  while (!unvisited.empty()) {
    const Node* node = unvisited.back();
    unvisited.pop_back();
    Int uses = 0;
    for (const Node* reader : readers_.at(node)) {
      if (reader == nullptr) return false;
      if (reported_nodes_.contains(reader) || proportional_input(*reader) == node) {
        unvisited.push_back(reader);
      } else if (!is_flat_at_zero(*reader, accumulator)) {
        ++uses;
      }
    }
    const auto reported = reported_edges_.find(node);
    if (uses > (reported == reported_edges_.end() ? 0 : reported->second)) return false;
  }
  return true;
}

}  // namespace sievegrad::detail
