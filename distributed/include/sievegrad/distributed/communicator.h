#pragma once

// How the processes of one run, its ranks, exchange tensors.

#include <sievegrad/core/error.h>
#include <sievegrad/core/tensor.h>

#include <string>

#pragma GCC visibility push(default)
namespace sievegrad::distributed {

/// Ranks that disagree, or a transport that is missing or has failed.
class DistributedError : public Error {
 public:
  using Error::Error;
};

/// Three collectives, which every rank calls in the same order. They take contiguous vectors on any
/// device, and give their results on that device.
class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  /// This process's number, from 0.
  virtual int rank() const = 0;
  /// The count of ranks.
  virtual int size() const = 0;

  /// Starts to sum the ranks' float32 or float64 `own`, which it may overwrite. The result waits,
  /// and then gives the same bits on every rank. Several sums may be under way.
  virtual std::function<Tensor()> start_sum(const Tensor& own) = 0;
  /// Rank 0's uint8 `bytes`. The other ranks pass as many, which it may overwrite.
  virtual Tensor broadcast(const Tensor& bytes) = 0;
  /// Every rank's uint8 `bytes`, one after another. `counts` has each one's length.
  virtual Tensor gather(const Tensor& bytes, const std::vector<std::int64_t>& counts) = 0;
};

/// All the ranks that `mpirun` started, or this process alone. The first call starts MPI, and
/// divides the count of threads among ranks that share cores, unless OMP_NUM_THREADS is set.
/// A process that exits with a status other than 0 ends the whole job. MPI is given host memory
/// only, so tensors on a GPU are copied there and back.
std::shared_ptr<Communicator> mpi_world();

/// The count of processes that an MPI launcher says it has started, or 1. It does not start MPI.
/// `mpi_world` throws if MPI sees another count.
int launched_ranks();

/// A collective: throws on every rank unless all give the same `value`. `what` names it.
void check_same(Communicator& communicator, const std::string& what, const std::string& value);

}  // namespace sievegrad::distributed
#pragma GCC visibility pop
