#pragma once

#include <sievegrad/io/save.h>
#include <sievegrad/optim/lr_scheduler.h>
#include <sievegrad/sparsity/schedules.h>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// What changes as a model trains. Null members are left out.
struct Training {
  nn::Module* model = nullptr;
  optim::Optimizer* optimizer = nullptr;
  optim::lr_scheduler::LRScheduler* lr_scheduler = nullptr;
  sparsity::Schedule* rewiring = nullptr;
};

/// Their state and that of the random numbers, for `save`, under the keys "model", "optimizer",
/// "lr_scheduler", "rewiring" and "rng". It shares their tensors. Add entries of your own.
Dict checkpoint(const Training& training);

/// Puts that state into objects that were built as the saved ones were, so that training goes on
/// to the same bits. If it does not fit, or an optimizer or schedule is of another kind or has
/// other settings, this names the difference and changes nothing.
void restore(const Training& training, const Value& saved);

}  // namespace sievegrad::io
#pragma GCC visibility pop
