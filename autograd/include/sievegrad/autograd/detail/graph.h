#pragma once

#include <sievegrad/autograd/detail/part.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/detail/pattern.h>

#include <functional>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

namespace sievegrad::detail {

namespace compute {
struct Convolution;
}

/// The gradient that travels along an edge. It is whole, or zero outside a part, or row-sparse, so
/// that a thousand slices do not cost a thousand whole arrays. Undefined values stand for zero.
struct Gradient {
  Gradient() = default;
  Gradient(Array whole) : values(std::move(whole)) {}
  Gradient(Array some, Part where)
      : values(std::move(some)), part(std::make_shared<const Part>(std::move(where))) {}
  Gradient(Array some, Pattern which) : values(std::move(some)), rows(std::move(which)) {}

  bool is_rows() const { return rows.is_sparse(); }

  Array values;
  std::shared_ptr<const Part> part;  ///< Its elements are distinct.
  /// The rows of a row-sparse gradient, as COO with one sparse dimension. Unlike a part, they stay
  /// sparse in a leaf's gradient.
  Pattern rows;
};

using Grads = std::vector<Gradient>;
/// For each input of a node, whether this pass wants its gradient.
using Needs = std::vector<bool>;

/// A callback on the gradient of one output. What it returns takes the place of that gradient.
struct Hook {
  Int output = 0;
  std::function<Gradient(const Gradient&)> call;
  /// It keeps its tensor's gradient, so it runs after the other hooks, and follows writes in place.
  bool retains = false;
};
using Hooks = std::vector<std::shared_ptr<const Hook>>;

/// The sparse tensor whose values a product takes as its first input, perhaps rearranged.
struct SparseSource {
  Pattern pattern{};  ///< Not sparse if there is no such tensor.
  /// The node that made the tensor's values, which the product's node keeps alive. Null if the
  /// product takes them as they are.
  const Node* node = nullptr;
};

/// The gradient of a sparse matrix at every position, stored or not, as the product dy x^T.
struct GradientFactors {
  SparseSource source{};
  Array dy{};
  Array x{};
  /// If this is set, `x` holds images and stands for the matrix of their patches.
  const compute::Convolution* convolution = nullptr;
};

/// What a primitive declares about how its outputs depend on its floating inputs. Flags combine
/// with `|`. Each gives the tangent of the output, and with it the entries that the output reads,
/// without a further rule.
enum class PrimitiveKind : std::uint8_t {
  /// None of the below is promised.
  General = 0,
  /// Linear in all inputs together, so the tangent is the primitive of the inputs' tangents.
  Linear = 1,
  /// B(a, b) + L(rest), where B is linear in each of the first two inputs and L is linear in any
  /// others. The tangent is B(da, b) + B(a, db) + L(drest).
  Bilinear = 2,
  /// The inputs and the output have one shape, and each output element reads the inputs at its own
  /// position alone. The Jacobians are diagonal, so the gradient rule also gives the tangent.
  Elementwise = 4,
};

constexpr PrimitiveKind operator|(PrimitiveKind a, PrimitiveKind b) {
  return static_cast<PrimitiveKind>(static_cast<int>(a) | static_cast<int>(b));
}
constexpr bool has(PrimitiveKind kind, PrimitiveKind flags) { return (kind | flags) == kind; }

/// One recorded step. A node owns the nodes that made its inputs, and they never own it.
class Node : public std::enable_shared_from_this<Node> {
 public:
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  virtual std::string_view name() const = 0;
  virtual PrimitiveKind kind() const { return PrimitiveKind::General; }
  /// Throws if `backward` could not give right gradients.
  virtual void check() const = 0;
  /// Returns the inputs' gradients. At least one of `output_grads` is defined, and it may consume
  /// them.
  virtual Grads backward(Grads& output_grads, const Needs& needs) = 0;
  /// For a product with a sparse matrix, the factors of that matrix's gradient. The first input
  /// requires grad. Other nodes name no source.
  virtual GradientFactors gradient_factors(const Grads& /*output_grads*/) { return {}; }
  /// Whether `backward` accepts row-sparse gradients, and a list of parts in place of their sum.
  /// Other nodes get whole gradients.
  virtual bool takes_parts() const { return false; }
  /// For a view, the region of the input that it shows. Gradients of parts pass through such a node
  /// without being made whole.
  virtual std::optional<Part> region_shown() const { return std::nullopt; }
  /// Frees what only `backward` reads.
  virtual void release() {}
  /// Whether the output holds the first input's entries, in the same order.
  virtual bool passes_values_through() const { return false; }

  /// Visits each reference that this node has to another, for a host's garbage collector.
  virtual void for_each_held_edge(const std::function<void(const Edge&)>& visit) const {
    for (const Edge& input : inputs) visit(input);
  }

  Hooks hooks() const;
  void add_hook(std::shared_ptr<const Hook> hook);
  void remove_hook(const Hook* hook);

  std::vector<Edge> inputs;
  Int output_count = 1;

 protected:
  /// Guards a node's changing state, since graphs on several threads may share it.
  mutable Mutex mutex_;

 private:
  friend struct NodeDeleter;
  Hooks hooks_;
  Node* next_to_delete_ = nullptr;
};

/// Queues the deletions that a deletion causes, so that freeing a long graph needs no deep stack.
struct NodeDeleter {
  void operator()(Node* node) const noexcept;
};

template <class Kind, class... Arguments>
std::shared_ptr<Kind> make_node(Arguments&&... arguments) {
  return {new Kind(std::forward<Arguments>(arguments)...), NodeDeleter()};
}

/// A hold on an array's memory, which notices writes to it.
class KeptArray {
 public:
  KeptArray() = default;
  KeptArray(KeptArray&&) = default;
  ~KeptArray() { release(); }

  void keep(const Array& x);
  bool is_empty() const { return !storage_; }
  bool was_written() const;
  /// Whether anything but the graph holds the memory.
  bool is_in_use() const { return storage_.use_count() > storage_->saved_count; }
  const View& view() const { return view_; }
  /// Undefined if nothing is kept.
  Array array() const { return storage_ ? Array(storage_, view_) : Array(); }
  void release() noexcept;

 private:
  // The parts of an Array, which itself would cost every recorded operation an allocation.
  std::shared_ptr<Storage> storage_;
  View view_;
  std::uint64_t version_ = 0;
};

class Recomputation;

/// What a node saved inside a checkpoint.
struct DeferredArray {
  Shape shape;
  bool is_scratch = false;
  KeptArray kept{};
  // These two are set once the array has been freed.
  std::shared_ptr<Recomputation> source{};
  Array signature{};  ///< One number, which tells whether the array has come back the same.
};

/// An array that is kept for backward. It is stored without its edge, since a saved output would
/// otherwise own its own node.
class SavedArray {
 public:
  SavedArray() = default;
  explicit SavedArray(const Array& x) { keep(x); }

  /// Takes `x`, where nothing is kept yet. A kernel's scratch may have elements that it never set.
  void keep(const Array& x, bool is_scratch = false);
  bool was_written() const { return kept().was_written(); }
  /// Throws if the array has been written to since, or was released.
  void check(const Node& owner) const;
  /// Computes the array again if a checkpoint has freed it. That runs the user's code, so the
  /// owner's `lock`, if there is one, is opened meanwhile.
  void recompute(std::unique_lock<Mutex>* lock = nullptr) const;
  /// The array with its tangents, put back on the graph at `origin` if backward is being recorded.
  Array restore(const Edge& origin) const;
  void release() noexcept;

 private:
  const KeptArray& kept() const { return deferred_ ? deferred_->kept : own_; }

  KeptArray own_;
  std::shared_ptr<DeferredArray> deferred_;
  std::shared_ptr<Tangents> tangents_;
  bool released_ = false;
};

}  // namespace sievegrad::detail
