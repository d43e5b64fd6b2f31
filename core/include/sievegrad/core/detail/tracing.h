#pragma once

// What the library tells a trace. The tracer itself is in export/.
//
// An operation is recorded and then runs with the trace suspended, so a step is what the user
// called. Two checks catch the rest: `enter` refuses a function that has no definition, and no
// Tensor can be made outside a recorded operation. A tensor that is new to the tracer is therefore
// older than the trace, and becomes a constant. Replay checks every result against its type, so a
// missing shape rule costs precision and a wrong one raises an error.

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/tensor.h>

#include <atomic>
#include <string_view>

namespace sievegrad::detail {

class AnyOperation;
struct ArgumentList;

/// A size that may differ between replays travels as a *stand-in*: a very negative number that the
/// tracer replaces where it is an operation's argument. A *code* is a stand-in or a plain number.
class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  /// Runs an operation, and adds it to the program.
  virtual std::vector<Tensor> record(const AnyOperation& operation, ArgumentList arguments) = 0;
  /// Lets `borrowed`, which lies on the caller's memory, stand for its recorded `copy`.
  virtual void lend(const Tensor& borrowed, const Tensor& copy) = 0;
  /// Fails the export, even if the function catches the error.
  [[noreturn]] virtual void refuse(std::string_view reason) = 0;

  virtual Shape shape_codes(const Tensor& x) = 0;
  virtual Int nnz_code(const Tensor& x) = 0;
  virtual bool is_stand_in(Int code) const = 0;
  /// `op` is one of + - * / %, and the last two round down.
  virtual Int combine(char op, Int left, Int right) = 0;
  /// The number in this run, for messages.
  virtual Int example(Int code) const = 0;
  // The answers of these two become conditions of the program.
  virtual Int read(Int code) = 0;
  virtual bool compare(Int left, std::string_view relation, Int right) = 0;
};

/// The count of traces, autocasts and meters that are open in any thread. While it is zero, looking
/// for them costs an operation one load.
[[gnu::visibility("hidden")]] extern std::atomic<int> interceptions;

inline bool any_interception() { return interceptions.load(std::memory_order_relaxed) != 0; }

Tracer* tracer_of_this_thread();

/// Null outside a trace, and inside an operation that is being recorded.
inline Tracer* active_tracer() { return any_interception() ? tracer_of_this_thread() : nullptr; }

/// Traces this thread while it lives.
class OpenTrace {
 public:
  explicit OpenTrace(Tracer& tracer);
  OpenTrace(const OpenTrace&) = delete;
  OpenTrace& operator=(const OpenTrace&) = delete;
  ~OpenTrace();
};

/// Suspends this thread's trace while it lives.
class Untraced {
 public:
  Untraced();
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced();

 private:
  bool outer_;
};

/// Reserves `x` for this thread until its trace ends. The caller keeps the address from reuse.
void claim_for_trace(const Tensor& x);
/// Refuses a tensor that another thread's trace has claimed.
void check_unclaimed(const Tensor& x);

/// Why a program cannot hold something.
enum class Escape : std::uint8_t { Value, Gradient, Unrecorded };

/// An empty `name` leaves the naming to the ErrorScope.
[[noreturn]] void refuse_escape(std::string_view name, Escape escape);

inline void refuse_in_trace(std::string_view name, Escape escape) {
  if (active_tracer() != nullptr) refuse_escape(name, escape);
}

}  // namespace sievegrad::detail
