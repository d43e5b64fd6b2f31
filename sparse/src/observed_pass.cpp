#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/derivation.h>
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

/// The node whose values gave those of `node` by a step that keeps unstored entries zero. Else
/// null.
const Node* origin_of(const Node& node) {
  const DerivedValues* derived = derived_values(node);
  return derived != nullptr ? derived->entry->inputs[0].node.get() : proportional_input(node);
}

/// Whether `node` is |w| or w w for the leaf w, as in a penalty. Their slope at zero is zero, so
/// they add nothing to the gradient at unstored positions.
bool is_flat_at_zero(const Node& node, const Node* accumulator) {
  const auto is_of_leaf = [&](const Edge& input) {
    const Node* at = input.node.get();
    while (at != nullptr && at != accumulator) at = origin_of(*at);
    return at != nullptr;
  };
  return (is_primitive(node, "abs") || is_elementwise_product(node)) &&
         std::ranges::all_of(node.inputs, is_of_leaf);
}

/// How often `weight` was transposed to give the Structure of `matrix`, if it was. Only COO gets a
/// new Structure by that, and keeps it as a plan, so that this finds the very same one.
std::optional<Int> count_transposes(const Pattern& weight, const Pattern& matrix) {
  constexpr Int most_transposes = 4;
  if (!weight.is_sparse() || weight.shape().size() != 2) return std::nullopt;
  if (&weight.structure() == &matrix.structure()) return 0;
  if (weight.layout() != sparse_coo) return std::nullopt;
  Tensor turned = wrap(compute::zeros(weight.values_shape(), boolean, weight.device()), weight);
  for (Int count = 0; count < most_transposes; ++count) {
    const Pattern& pattern = pattern_of(turned);
    if (pattern == matrix || &matrix_plan(pattern).matrix.structure() == &matrix.structure()) {
      return count;
    }
    turned = sparse_permute(turned, {1, 0});
  }
  return std::nullopt;
}

/// Makes the term of a derived tensor that of the tensor which it came from, if that can be done.
bool carry_back(GradientRecord::Term& term, const DerivedValues& derived) {
  const auto& [dim, scales, positions] = derived.derivation;
  const bool is_uniform = scales.defined() && scales.numel() == 1;
  if (term.convolution && !is_uniform && (dim != 0 || positions.defined())) return false;
  Array& factor = dim == 0 || is_uniform ? term.rows : term.columns;
  const Array wide = prim::widen(factor);
  if (positions.defined()) {
    const Int size = derived.from.shape()[dim];
    factor = prim::segment_sum(wide, {positions, size, IndexMap::Sources::MayRepeat});
  } else {
    const Shape column = joined(scales.numel(), padded({}, wide.rank() - 1));
    factor = wide * compute::reshape(compute::cast(scales, wide.dtype()), column);
  }
  return true;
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
      if (const DerivedValues* derived = derived_values(*node)) exits_[derived->entry] = node;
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
    while (!input->inputs.empty()) {
      rearranging_.insert(input);
      input = derived_values(*input) != nullptr ? origin_of(*input) : input->inputs[0].node.get();
    }
  }

  void after_hook(const Node& node, const Array& given, const Array& returned) {
    if (freezes_entries(given, returned)) frozen_.insert(&node);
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

  /// Adds a term to the record of the leaf that the product's sparse matrix is or stems from.
  bool collect(const GradientFactors& factors, const Node* input) {
    const auto& [source, dy, x, convolution] = factors;
    if (!source.pattern.is_sparse()) return false;
    GradientRecord::Term term{dy, x};
    if (convolution != nullptr)
      term.convolution = std::make_shared<compute::Convolution>(*convolution);
    // The term is that of `matrix`, which holds the values of `node`.
    Pattern matrix = source.pattern;
    const Node* node = source.node != nullptr ? source.node : input;
    while (true) {
      // Each transpose of a COO tensor sorts its values with one segment_sum.
      Int sorts = 0;
      while (node->passes_values_through() || is_primitive(*node, "segment_sum")) {
        if (!node->passes_values_through()) ++sorts;
        node = node->inputs[0].node.get();
      }
      const auto leaf = leaves_.find(node);
      const DerivedValues* derived = derived_values(*node);
      if (leaf == leaves_.end() && derived == nullptr) return false;
      const Pattern own = derived != nullptr ? derived->to : pattern_of(leaf->second.weight);
      if (convolution != nullptr) {
        if (sorts > 0 || matrix != own) return false;
      } else {
        const std::optional<Int> transposes = count_transposes(own, matrix);
        if (!transposes || sorts > *transposes) return false;
        // A derivation speaks of the tensor's dimensions, and a record of its Structure's.
        const bool turns = (*transposes % 2 == 1) != (derived != nullptr && own.by_column());
        if (matrix.by_column() != turns) std::swap(term.rows, term.columns);
      }
      if (derived == nullptr) {
        leaf->second.added.terms.push_back(copy_of(term));
        return true;
      }
      if (!carry_back(term, *derived)) return false;
      matrix = derived->from;
      node = origin_of(*node);
    }
  }

  /// Both factors may be written to before they are read. Those of a layer are column-major, and
  /// their copies stay so.
  static GradientRecord::Term copy_of(const GradientRecord::Term& term) {
    if (!term.convolution) {
      return {compute::clone(term.rows.transposed()).transposed(),
              compute::clone(term.columns.transposed()).transposed()};
    }
    return {compute::clone(compute::cast(term.rows, term.columns.dtype())),
            compute::clone(term.columns), term.convolution};
  }

  /// The node after a derived tensor's own nodes, if `entry` is the one before them and nothing
  /// else reads them, as a gradient that is differentiated again might. Else null.
  const Node* sole_exit(const Node* entry) const {
    const auto exit = exits_.find(entry);
    if (exit == exits_.end()) return nullptr;
    std::unordered_set<const Node*> seen{entry, exit->second};
    std::vector<const Node*> unvisited{entry};
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (const Use& use : uses_.at(node)) {
        if (use.first == nullptr) return nullptr;
        if (seen.insert(use.first).second) unvisited.push_back(use.first);
      }
    }
    return exit->second;
  }

  /// Whether the collected terms are all that the pass has added to a leaf at unstored positions.
  bool is_explained(const Node* accumulator) const {
    std::vector<const Node*> unvisited{accumulator};
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      if (frozen_.contains(node) && (node == accumulator || rearranging_.contains(node)))
        return false;
      for (const Use& use : uses_.at(node)) {
        const Node* reader = use.first;
        if (reader == nullptr) return false;
        if (const Node* exit = sole_exit(reader)) {
          unvisited.push_back(exit);
        } else if (rearranging_.contains(reader) || proportional_input(*reader) == node) {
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
  std::unordered_map<const Node*, const Node*> exits_;  ///< Of derived tensors, by their entries.
  /// The uses whose factors were collected, or which got no gradient.
  std::set<Use> explained_;
  /// The nodes between the collected products and their leaves.
  std::unordered_set<const Node*> rearranging_;
  /// The nodes whose hooks have frozen some entries.
  std::unordered_set<const Node*> frozen_;
};

}  // namespace

void run_observed_backward(BackwardPass pass) {
  if (!ProductObserver::any_alive()) return run_backward(pass);
  ObservedPass observed(pass);
  if (observed.reaches_observed_leaf()) {
    pass.after_node = std::bind_front(&ObservedPass::after_node, &observed);
    pass.after_hook = std::bind_front(&ObservedPass::after_hook, &observed);
  }
  run_backward(pass);
  observed.finish();
}

}  // namespace sievegrad::detail
