#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/autograd/detail/engine.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <utility>

namespace sievegrad::detail {
namespace {

/// One pass over a graph. All of its state is here, so passes may nest and may run side by side.
/// The order of the nodes, hence of every sum, follows from the graph alone.
class Traversal {
 public:
  explicit Traversal(const BackwardPass& pass) : pass_(pass) {
    for (const Edge& root : pass.roots) sort_from(root.node.get());
  }

  void want_every_leaf() {
    for (Step* step : order_) step->runs = true;
  }

  void want(const std::vector<Edge>& targets) {
    for (const Edge& target : targets) {
      if (const auto found = steps_.find(target.node.get()); found != steps_.end()) {
        found->second.is_target = true;
      }
    }
    for (Step* step : order_) {
      step->runs = std::any_of(step->inputs.begin(), step->inputs.end(), is_wanted);
    }
  }

  /// Also runs the accumulators among the targets, which have no inputs.
  void want_and_accumulate(const std::vector<Edge>& targets) {
    want(targets);
    for (Step* step : order_) step->runs = step->runs || (step->is_target && step->inputs.empty());
  }

  void run() {
    // Checking first means that a stale graph changes no gradient at all.
    for (const Step* step : order_) {
      if (step->runs) step->node->check();
    }
    const GradModeGuard mode(pass_.create_graph);
    for (std::size_t i = 0; i < pass_.roots.size(); ++i) {
      deliver(steps_.at(pass_.roots[i].node.get()), pass_.roots[i].output, pass_.seeds[i]);
    }
    std::for_each(order_.rbegin(), order_.rend(), [this](Step* step) { visit(*step); });
  }

  Gradient gradient_at(const Edge& target) const {
    const auto found = steps_.find(target.node.get());
    if (found == steps_.end() || found->second.grads.empty()) return {};
    return found->second.grads[target.output];
  }

  bool has_leaf_besides(const std::vector<Edge>& leaves) {
    want(leaves);
    return std::ranges::any_of(
        order_, [](const Step* step) { return step->inputs.empty() && !step->is_target; });
  }

 private:
  struct Step {
    Step(Node* owner, std::pmr::memory_resource* arena) : node(owner), inputs(arena) {}

    Node* node;
    std::pmr::vector<Step*> inputs;  ///< Null where the node has no edge.
    Grads grads;                     ///< Empty until a gradient arrives.
    /// Gradients of parts and of rows of the first output, which are not in `grads` yet.
    Grads pieces;
    /// What adding those costs, in elements.
    Int pieces_cost = 0;
    /// The outputs whose gradients are being summed in float32, and their own half dtypes.
    std::vector<std::pair<Int, DType>> widened;
    bool runs = false;
    bool is_target = false;
  };

  static bool is_wanted(const Step* step) {
    return step != nullptr && (step->runs || step->is_target);
  }

  /// Appends the nodes under `root` to `order_`, each after its inputs, without recursion.
  void sort_from(Node* root) {
    std::vector<Step*> path;
    const auto enter = [&](Node* node) {
      const auto [entry, is_new] = steps_.try_emplace(node, node, &arena_);
      if (is_new) {
        entry->second.inputs.reserve(node->inputs.size());
        path.push_back(&entry->second);
      }
      return &entry->second;
    };
    enter(root);
    while (!path.empty()) {
      Step& step = *path.back();
      if (step.inputs.size() == step.node->inputs.size()) {
        order_.push_back(&step);
        path.pop_back();
      } else {
        Node* input = step.node->inputs[step.inputs.size()].node.get();
        const bool is_end = input == nullptr || std::ranges::count(pass_.boundary, input) > 0;
        step.inputs.push_back(is_end ? nullptr : enter(input));
      }
    }
  }

  static void add(Step& step, Int output, Gradient gradient) {
    Gradient& total = step.grads[output];
    // In a half type, the sum for a tensor that is used many times would stop growing.
    if (total.values.defined()) {
      const DType dtype = total.values.dtype();
      if (is_half(dtype)) {
        step.widened.emplace_back(output, dtype);
        total.values = prim::widen(total.values);
      }
      // Addition reads a whole gradient as it is, but scattering needs a single dtype.
      if (gradient.part || gradient.is_rows()) gradient.values = prim::widen(gradient.values);
    }
    accumulate(total, std::move(gradient));
  }

  /// Adds the pieces to the step's gradient. Rows are merged at once, since merging them one by one
  /// would take quadratic time.
  static void add_pieces(Step& step) {
    Grads pieces = std::exchange(step.pieces, {});
    if (pieces.size() > 1 && !step.grads[0].values.defined() &&
        std::ranges::all_of(pieces, &Gradient::is_rows)) {
      step.widened.emplace_back(0, pieces[0].values.dtype());
      for (Gradient& piece : pieces) piece.values = prim::widen(piece.values);
      step.grads[0] = merged_rows(pieces);
      return;
    }
    for (Gradient& piece : pieces) add(step, 0, std::move(piece));
  }

  /// Pieces wait, in case the step can pass them on as they are, until they cost more than a whole
  /// gradient would.
  static void deliver(Step& step, Int output, Gradient gradient) {
    constexpr Int cost_of_a_piece = 64;
    if (!gradient.values.defined()) return;
    step.grads.resize(step.node->output_count);
    if (gradient.is_rows() && !step.node->takes_parts()) gradient = rows_as_part(gradient);
    if (output != 0 || step.grads[0].values.defined() || (!gradient.part && !gradient.is_rows())) {
      add(step, output, std::move(gradient));
      return;
    }
    step.pieces_cost += gradient.values.numel() + cost_of_a_piece;
    const bool costs_more = gradient.part && !step.pieces.empty() &&
                            step.pieces_cost > checked_numel(gradient.part->whole);
    step.pieces.push_back(std::move(gradient));
    if (costs_more) add_pieces(step);
  }

  /// Hands the parts of a gradient to a view's input or to a leaf, if nothing needs their sum.
  bool pass_on_parts(Step& step) const {
    if (!step.runs || step.is_target || step.grads[0].values.defined() ||
        std::ranges::any_of(step.pieces, &Gradient::is_rows) || !step.node->hooks().empty()) {
      return false;
    }
    if (const std::optional<Part> region = step.node->region_shown()) {
      for (const Gradient& piece : std::exchange(step.pieces, {})) {
        deliver(*step.inputs[0], step.node->inputs[0].output, passed_through(piece, *region));
      }
      return true;
    }
    const bool rounds_often = step.pieces.size() > 1 && is_half(step.pieces[0].values.dtype());
    if (!step.node->takes_parts() || rounds_often) return false;
    Grads parts = std::exchange(step.pieces, {});
    step.node->backward(parts, needs_);
    return true;
  }

  void visit(Step& step) {
    if (step.grads.empty() || !is_wanted(&step)) return;
    check_interrupt();
    if (!step.pieces.empty()) {
      if (pass_on_parts(step)) return;
      add_pieces(step);
    }
    for (const auto& [output, dtype] : step.widened) {
      step.grads[output].values = prim::cast(step.grads[output].values, dtype);
    }
    const Hooks hooks = step.node->hooks();
    for (const bool retains : {false, true}) {
      for (const auto& hook : hooks) {
        Gradient& grad = step.grads[hook->output];
        if (hook->retains != retains || !grad.values.defined()) continue;
        const Array given = pass_.after_hook ? compute::clone(grad.values) : Array();
        grad = hook->call(grad);
        if (pass_.after_hook) pass_.after_hook(*step.node, given, grad.values);
      }
    }
    if (!step.runs) return;
    needs_.clear();
    for (const Step* input : step.inputs) needs_.push_back(is_wanted(input));
    Grads grads = step.is_target ? step.grads : std::move(step.grads);
    Grads results = step.node->backward(grads, needs_);
    if (pass_.after_node) pass_.after_node(*step.node, grads, results);
    grads.clear();  // Lets a result that is a view of one be reused in place.
    if (!pass_.retain_graph) step.node->release();
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (needs_[i]) deliver(*step.inputs[i], step.node->inputs[i].output, std::move(results[i]));
    }
  }

  const BackwardPass& pass_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<const Node*, Step> steps_{&arena_};
  std::vector<Step*> order_;
  Needs needs_;
};

}  // namespace

void run_backward(const BackwardPass& pass) {
  Traversal traversal(pass);
  if (pass.inputs.empty()) {
    traversal.want_every_leaf();
  } else {
    traversal.want_and_accumulate(pass.inputs);
  }
  traversal.run();
}

Grads run_grad(const BackwardPass& pass, const std::vector<Edge>& targets) {
  Traversal traversal(pass);
  traversal.want(targets);
  traversal.run();
  Grads grads;
  grads.reserve(targets.size());
  for (const Edge& target : targets) grads.push_back(traversal.gradient_at(target));
  return grads;
}

bool reaches_other_leaf(const Edge& root, const std::vector<Edge>& leaves) {
  const BackwardPass pass{.roots = {root}};
  return root.node && Traversal(pass).has_leaf_besides(leaves);
}

}  // namespace sievegrad::detail
