#pragma once

// Forward mode. While a Level is open, an array may carry a tangent of it, and each primitive
// derives its outputs' tangents from its inputs' as soon as it has run. It does so with other
// primitives, which the graph and the outer levels see, so the modes nest in any order.
//
// A derivative follows from the primitive's kind. A linear one runs on the tangents, a bilinear one
// runs twice, and an elementwise one's gradient rule is its own transpose. Any other rule is linear
// in its seed, and is differentiated in that. Products have a rule for a batch of tangents, gathers
// and sums move a batch by their `reads`, and the rest take one tangent at a time.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/autograd/detail/reads.h>
#include <sievegrad/autograd/grad_mode.h>

#include <span>

namespace sievegrad::detail {

/// One call of a primitive or of a user's function, which has just given its outputs.
class Application {
 public:
  virtual ~Application() = default;

  virtual std::string_view name() const = 0;
  virtual PrimitiveKind kind() const { return PrimitiveKind::General; }
  /// The gradient rule, with these in place of the `saved` arrays.
  virtual Grads vjp(const Grads& dy, const Needs& needs, std::span<const Array> arrays) const = 0;
  /// A linear or bilinear primitive's output for other inputs.
  virtual Array run(std::span<const Array> /*operands*/) const { return {}; }
  /// The outputs' tangents by a rule of its own, or none. Each has the dimensions `batch` at its
  /// end.
  virtual Arrays jvp(const Arrays& /*tangents*/, const Shape& /*batch*/) const { return {}; }
  /// Unset for an elementwise primitive, and where every output may read every input.
  virtual std::optional<Reads> reads() const { return std::nullopt; }
  /// Whether tangents come from a gradient rule of the user's, which may not be differentiable.
  virtual bool derives_from_users_rule() const { return false; }

  std::span<const Array> inputs;
  std::span<const Array> outputs;  ///< Without the auxiliary ones.
  std::span<const Array> saved;
};

struct LevelOptions {
  /// Whether no-grad mode stops the tangents, as it stops gradients.
  bool follows_grad_mode = false;
  /// Whether the graph may record how the tangents are computed.
  bool is_recorded = true;
};

/// One direction of differentiation. Its tangents are gone when it is.
class Level {
 public:
  explicit Level(const LevelOptions& options);
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  virtual ~Level();

  /// An undefined tangent stands for zero. Nothing writes to a tangent that has another holder.
  void set_tangent(const Array& x, Array tangent);
  Array tangent_of(const Array& x) const;
  /// The outputs' tangents, given the inputs', of which at least one is defined.
  virtual Arrays push(const Application& call, Arrays tangents) = 0;

  /// Inner levels have larger numbers.
  Int number() const { return number_; }
  const LevelOptions& options() const { return options_; }

 protected:
  /// Every tangent of this level that something still holds.
  Arrays live_tangents();

 private:
  void add_holder(const std::shared_ptr<Tangents>& tangents);

  Int number_;
  LevelOptions options_;
  Mutex mutex_;
  std::vector<std::weak_ptr<Tangents>> holders_;
  std::size_t next_sweep_ = 0;
};

/// While it lives, this thread sees no tangent of the levels that are open now, from the one with
/// the number `first` inwards.
class HiddenTangents {
 public:
  explicit HiddenTangents(Int first = 0);
  HiddenTangents(const HiddenTangents&) = delete;
  HiddenTangents& operator=(const HiddenTangents&) = delete;
  ~HiddenTangents();

  bool hides(Int level) const {
    return (first_ <= level && level < end_) || (outer_ != nullptr && outer_->hides(level));
  }

 private:
  Int first_;
  Int end_;
  const HiddenTangents* outer_;
};

/// While it lives, neither mode follows this thread's work. No-grad mode alone stops no tangent.
class WithoutDerivatives {
  NoGradGuard no_grad_;
  HiddenTangents no_tangents_;
};

/// Gives the call's outputs their tangents. For a write in place, the output is the first input.
void push_tangents(const Application& call);

/// The tangents of `x` at every level, or null. A view follows the writes to its base.
const std::shared_ptr<Tangents>& tangents_of(const Array& x);

/// The memory and the tangents of `x`, outside the graph.
Array without_graph(const Array& x);

/// `function` of `without_graph(x)`, with the tangents of every level, even a hidden one. It is for
/// work that was put off, and whose result outlasts the present scope. `is_tracked` tells whether
/// that work was asked for in grad mode.
Array with_every_tangent(const Array& x, bool is_tracked,
                         const std::function<Array(const Array&)>& function);

}  // namespace sievegrad::detail
