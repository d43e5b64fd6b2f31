#pragma once

// Checkpoints of a training run: `save(io::checkpoint(training), path)` writes one, and
// `io::restore(training, load(path))` resumes from it.

#include <sievegrad/io/save.h>
#include <sievegrad/optim/lr_scheduler.h>
#include <sievegrad/sparsity/schedules.h>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// The objects whose state changes as a model trains. Null members are left out.
struct Training {
  nn::Module* model = nullptr;
  optim::Optimizer* optimizer = nullptr;
  optim::lr_scheduler::LRScheduler* lr_scheduler = nullptr;
  sparsity::Schedule* rewiring = nullptr;
};

/// Collects their state and that of the random numbers, for `save`, under the keys "model",
/// "optimizer", "lr_scheduler", "rewiring" and "rng". The result shares their tensors. You may add
/// entries of your own.
Dict checkpoint(const Training& training);

/// Puts that state into objects that were built as the saved ones were, so that training goes on
/// to the same bits. If it does not fit, or an optimizer or schedule is of another kind or has
/// other settings, this names the difference and changes nothing.
void restore(const Training& training, const Value& saved);

}  // namespace sievegrad::io
#pragma GCC visibility pop
