#pragma once

// Data-parallel training: every rank holds the model, and takes a part of each batch.

#include <sievegrad/distributed/communicator.h>
#include <sievegrad/nn/module.h>

namespace sievegrad::detail {
class Replicas;
}  // namespace sievegrad::detail

#pragma GCC visibility push(default)
namespace sievegrad::distributed {

/// Options of `DataParallel`.
struct DataParallelOptions {
  /// Gradients are sent, while backward goes on, whenever this many bytes are ready.
  std::int64_t bucket_bytes = 256 << 10;
};

/// Bytes that this rank has handed to the communicator. For P parameters that store S float32
/// values, a step sends 4 S + 80 + 40 P. RigL sends 4 for each position that it scores.
struct Traffic {
  std::int64_t setup = 0;
  std::int64_t steps = 0;
  std::int64_t rewiring = 0;
};

/// Keeps a model the same on every rank, by averaging the gradients of its stored values.
/// While it lives, the functions of rewiring.h give the same result on every rank, and those that
/// read a GradientRecorder are collectives. Dropout, and other draws under a PerRankRandomGuard,
/// differ between the ranks.
class DataParallel {
 public:
  /// A collective: gives every rank the parameters and buffers of rank 0, with their patterns and
  /// masks. Names, shapes, layouts, dtypes and options must be the same. Make it once the model has
  /// all its parameters, and before any schedule. Later, buffers are each rank's own.
  DataParallel(const nn::Module& model, std::shared_ptr<Communicator> communicator,
               const DataParallelOptions& options = {})
      : DataParallel(model.named_parameters(), model.named_buffers(), std::move(communicator),
                     options) {}
  /// The same for a model that is not a Module.
  DataParallel(const nn::NamedTensors& parameters, const nn::NamedTensors& buffers,
               std::shared_ptr<Communicator> communicator, const DataParallelOptions& options = {});

  /// A collective in place of `loss.backward()`. Each gradient becomes the mean over ranks, in
  /// which this one counts `weight` times: the count of its examples, if `loss` is their mean.
  /// With a weight of 0, `loss` is not read. Returns the losses' mean. It throws on every rank if
  /// their types, patterns, masks or built-in optimizers' settings differ. Values are not compared.
  double backward(const Tensor& loss, double weight = 1) const;

  /// The bytes sent so far.
  Traffic traffic() const;

 private:
  std::shared_ptr<detail::Replicas> replicas_;
};

}  // namespace sievegrad::distributed
#pragma GCC visibility pop
