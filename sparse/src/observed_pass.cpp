#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/product_observer.h>
#include <sievegrad/sparse/detail/shaping.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace sievegrad::detail {
namespace {

bool is_elementwise_product(const Node& node) {
  return has(node.kind(), PrimitiveKind::Elementwise | PrimitiveKind::Bilinear);
}

/// A user's Function may have any name, but it declares no kind.
bool is_primitive(const Node& node, std::string_view name) {
  return node.kind() != PrimitiveKind::General && node.name() == name;
}

/// The one input of a node that keeps its values or multiplies them by constants. Else null.
const Node* proportional_input(const Node& node) {
  if (node.passes_values_through()) return node.inputs[0].node.get();
  if (!is_elementwise_product(node)) return nullptr;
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
  return (is_primitive(node, "abs") || is_elementwise_product(node)) &&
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

/// Collects the factors of the gradients that one backward pass gives the observed leaves.
///
/// Afterwards every path from the roots to such a leaf must have gone through a product whose
/// factors were collected, or must add nothing at unstored positions. Otherwise the leaf's record
/// is partial.
class ObservedPass {
 public:
  explicit ObservedPass(const BackwardPass& pass) {
    std::vector<const Node*> unvisited;
    const auto follow = [&](const Edge& edge, const Use& use) {
      if (!edge.node) return;
      std::vector<Use>& uses = uses_[edge.node.get()];
      if (uses.empty()) unvisited.push_back(edge.node.get());
      uses.push_back(use);
    };
    for (const Edge& root : pass.roots) follow(root, {nullptr, 0});
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (std::size_t i = 0; i < node->inputs.size(); ++i) follow(node->inputs[i], {node, i});
      const auto* accumulator = dynamic_cast<const Accumulator*>(node);
      const auto is_this = [node](const Edge& input) { return input.node.get() == node; };
      if (accumulator == nullptr) continue;
      if (!pass.inputs.empty() && std::ranges::none_of(pass.inputs, is_this)) continue;
      for (const auto& observer : observers_of(accumulator->leaf())) {
        if (!requires_grad(raw_values(observer->weight()))) continue;
        observer->begin_pass();
        leaves_[node].observers.push_back(observer);
        leaves_[node].weight = observer->weight();
      }
    }
  }
  ObservedPass(const ObservedPass&) = delete;
  ObservedPass& operator=(const ObservedPass&) = delete;
  ~ObservedPass() {
    for (const auto& entry : leaves_) {
      for (const auto& observer : entry.second.observers) observer->abandon_pass();
    }
  }

  bool reaches_observed_leaf() const { return !leaves_.empty(); }

  void after_node(Node& node, const Grads& output_grads, const Grads& input_grads) {
    for (std::size_t i = 0; i < input_grads.size(); ++i) {
      // An edge that carries no gradient adds nothing anywhere.
      if (node.inputs[i].node && !input_grads[i].values.defined()) explained_.emplace(&node, i);
    }
    if (node.inputs.empty() || !node.inputs[0].node) return;
    const NoGradGuard outside_the_graph;
    const Node* input = node.inputs[0].node.get();
    if (!collect(node.gradient_factors(output_grads), input)) return;
    explained_.emplace(&node, 0);
    for (; !input->inputs.empty(); input = input->inputs[0].node.get()) rearranging_.insert(input);
  }

  /// Hands the records to the observers, once the pass has succeeded.
  void finish() {
    for (auto& [accumulator, leaf] : leaves_) {
      leaf.added.is_partial = !is_explained(accumulator);
      while (!leaf.observers.empty()) {
        const std::shared_ptr<ProductObserver> observer = std::move(leaf.observers.back());
        leaf.observers.pop_back();
        observer->end_pass(leaf.added);
      }
    }
  }

 private:
  /// A node, and the position of one of its inputs. A null node stands for a root of the pass.
  using Use = std::pair<const Node*, std::size_t>;

  struct ObservedLeaf {
    std::vector<std::shared_ptr<ProductObserver>> observers;  ///< Those still in the pass.
    Tensor weight;
    GradientRecord added{};
  };

  /// Adds a term to the record of the leaf that the product's sparse matrix is, if it is one.
  bool collect(const GradientFactors& factors, const Node* input) {
    const auto& [source, dy, x, convolution] = factors;
    if (!source.pattern.is_sparse()) return false;
    // Each transpose of a COO tensor sorts its values with one segment_sum.
    Int sorts = 0;
    const Node* node = source.node != nullptr ? source.node : input;
    while (node->passes_values_through() || is_primitive(*node, "segment_sum")) {
      if (!node->passes_values_through()) ++sorts;
      node = node->inputs[0].node.get();
    }
    const auto found = leaves_.find(node);
    if (found == leaves_.end()) return false;
    ObservedLeaf& leaf = found->second;
    // The terms are copies, since both factors may be written to before they are read.
    if (convolution != nullptr) {
      if (sorts > 0 || source.pattern != pattern_of(leaf.weight)) return false;
      leaf.added.terms.push_back({compute::clone(dy), compute::clone(x),
                                  std::make_shared<compute::Convolution>(*convolution)});
      return true;
    }
    const std::optional<Int> transposes = count_transposes(leaf.weight, source.pattern);
    if (!transposes || sorts > *transposes) return false;
    // A layer's factors are column-major, and their copies stay so.
    GradientRecord::Term term{compute::clone(dy.transposed()).transposed(),
                              compute::clone(x.transposed()).transposed()};
    if (source.pattern.by_column() != (*transposes % 2 == 1)) std::swap(term.rows, term.columns);
    leaf.added.terms.push_back(std::move(term));
    return true;
  }

  /// Whether the collected terms are all that the pass has added to a leaf at unstored positions.
  bool is_explained(const Node* accumulator) const {
    std::vector<const Node*> unvisited{accumulator};
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (const Use& use : uses_.at(node)) {
        const Node* reader = use.first;
        if (reader == nullptr) return false;
        if (rearranging_.contains(reader) || proportional_input(*reader) == node) {
          unvisited.push_back(reader);
        } else if (!explained_.contains(use) && !is_flat_at_zero(*reader, accumulator)) {
          return false;
        }
      }
    }
    return true;
  }

  std::unordered_map<const Node*, ObservedLeaf> leaves_;    ///< By the leaf's accumulator.
  std::unordered_map<const Node*, std::vector<Use>> uses_;  ///< By the node whose output is used.
  /// The uses whose factors were collected, or which got no gradient.
  std::set<Use> explained_;
  /// The nodes between the collected products and their leaves.
  std::unordered_set<const Node*> rearranging_;
};

}  // namespace

void run_observed_backward(BackwardPass pass) {
  if (!ProductObserver::any_alive()) return run_backward(pass);
  ObservedPass observed(pass);
  if (observed.reaches_observed_leaf()) {
    pass.after_node = std::bind_front(&ObservedPass::after_node, &observed);
  }
  run_backward(pass);
  observed.finish();
}

}  // namespace sievegrad::detail
