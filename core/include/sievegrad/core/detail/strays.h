#pragma once

// A trace sees only its own thread. A *stray* is a tensor that another thread made or wrote to
// while the trace was open, so a program that read it would lack the steps that computed it.

#include <sievegrad/core/tensor.h>

namespace sievegrad::detail {

struct Storage;

// These two cost one load while no trace is open.
void report_new_tensor(const TensorImpl& tensor);
void report_write(const Storage& storage);

// These ask about the trace that is open on this thread.
bool is_made_elsewhere(const Tensor& x);
bool is_written_elsewhere(const Storage& storage);
/// Whether another thread has tried to use an argument or a result, and got an error.
bool was_refused_elsewhere();

}  // namespace sievegrad::detail
