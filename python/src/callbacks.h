#pragma once

#include "gil.h"

namespace sievegrad::python {

/// A Python callable that the graph holds, as a hook or as a function's backward. It often refers
/// back to a tensor of that graph, so the garbage collector must be shown the reference.
class Callback {
 public:
  explicit Callback(py::object callable) : callable_(shared_reference(std::move(callable))) {}
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback();

  const py::object& callable() const { return *callable_; }
  /// Notes that the hook last added to `x` holds this.
  void held_by_last_hook_of(const Tensor& x);
  /// Notes that the step which made `x` holds this.
  void held_by_origin_of(const Tensor& x);

 private:
  void held_by(const void* holder);

  std::shared_ptr<py::object> callable_;
  const void* holder_ = nullptr;
};

/// Visits the callables in the part of the graph that nothing but `x` keeps alive.
int visit_owned_callbacks(const Tensor& x, visitproc visit, void* argument);

/// What Python code returned, as tensors; undefined for None.
Tensor returned_tensor(py::handle result, const char* what);
Tensors returned_tensors(const py::object& results, const char* what);

}  // namespace sievegrad::python
