#include <pthread.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/strays.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>

#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace sievegrad::detail {
namespace {

thread_local Tracer* open_tracer = nullptr;
thread_local bool trace_is_suspended = false;

std::mutex claims_mutex;
std::unordered_map<const TensorImpl*, const Tracer*> claims;

/// Addresses, which may outlive their objects. A later tensor at the same address is reported too.
struct Strays {
  std::unordered_set<const TensorImpl*> made;
  std::unordered_set<const Storage*> written;
  bool has_refusal = false;
};

/// An entry for each open trace, under `claims_mutex`.
std::map<const Tracer*, Strays> strays;
std::atomic<bool> is_any_trace_open{false};

/// The exports of other threads never end in a forked child, so it frees their tensors.
void forget_other_threads() {
  std::erase_if(claims, [](const auto& claim) { return claim.second != open_tracer; });
  std::erase_if(strays, [](const auto& trace) { return trace.first != open_tracer; });
  is_any_trace_open = !strays.empty();
  claims_mutex.unlock();
}

[[maybe_unused]] const int claims_watch = pthread_atfork(
    [] { claims_mutex.lock(); }, [] { claims_mutex.unlock(); }, forget_other_threads);

}  // namespace

std::atomic<int> interceptions{0};

Tracer* tracer_of_this_thread() { return trace_is_suspended ? nullptr : open_tracer; }

OpenTrace::OpenTrace(Tracer& tracer) {
  if (open_tracer != nullptr) open_tracer->refuse("export: cannot run inside another export.");
  const std::lock_guard lock(claims_mutex);
  strays.try_emplace(&tracer);
  is_any_trace_open = true;
  open_tracer = &tracer;
  ++interceptions;
}

OpenTrace::~OpenTrace() {
  const std::lock_guard lock(claims_mutex);
  std::erase_if(claims, [](const auto& claim) { return claim.second == open_tracer; });
  strays.erase(open_tracer);
  is_any_trace_open = !strays.empty();
  open_tracer = nullptr;
  --interceptions;
}

Untraced::Untraced() : outer_(std::exchange(trace_is_suspended, true)) {}

Untraced::~Untraced() { trace_is_suspended = outer_; }

void claim_for_trace(const Tensor& x) {
  const std::lock_guard lock(claims_mutex);
  claims[TensorAccess::impl(x).get()] = open_tracer;
}

void check_unclaimed(const Tensor& x) {
  if (!is_any_trace_open) return;
  const std::lock_guard lock(claims_mutex);
  const auto claim = claims.find(TensorAccess::impl(x).get());
  if (claim != claims.end() && claim->second != open_tracer) {
    strays.at(claim->second).has_refusal = true;
    fail<ExportError>(
        "the tensor belongs to an export on another thread, which would miss this operation. Run "
        "it on that thread.");
  }
}

void report_new_tensor(const TensorImpl& tensor) {
  if (!is_any_trace_open) return;
  const std::lock_guard lock(claims_mutex);
  for (auto& [tracer, found] : strays) {
    if (tracer == open_tracer)
      found.made.erase(&tensor);
    else
      found.made.insert(&tensor);
  }
}

void report_write(const Storage& storage) {
  if (!is_any_trace_open) return;
  const std::lock_guard lock(claims_mutex);
  for (auto& [tracer, found] : strays) {
    if (tracer != open_tracer) found.written.insert(&storage);
  }
}

bool is_made_elsewhere(const Tensor& x) {
  const std::lock_guard lock(claims_mutex);
  return strays.at(open_tracer).made.contains(TensorAccess::impl(x).get());
}

bool is_written_elsewhere(const Storage& storage) {
  const std::lock_guard lock(claims_mutex);
  return strays.at(open_tracer).written.contains(&storage);
}

bool was_refused_elsewhere() {
  const std::lock_guard lock(claims_mutex);
  return strays.at(open_tracer).has_refusal;
}

void refuse_escape(std::string_view name, Escape escape) {
  std::optional<ErrorScope> scope;
  if (!name.empty()) scope.emplace(name);
  const std::string_view reason =
      escape == Escape::Value
          ? "reads a tensor's values or memory, which a program cannot depend on. Choose with "
            "where(), or read it outside the exported function."
      : escape == Escape::Gradient
          ? "a program holds the forward computation alone. Differentiate its replay instead."
          : "a program cannot record this. Call it outside the exported function.";
  open_tracer->refuse(error_message(reason, {}));
  std::terminate();  // Compilers do not trust a virtual function not to return.
}

}  // namespace sievegrad::detail
