#pragma once

#include <sievegrad/distributed/communicator.h>
#include <sievegrad/ops/creation.h>

namespace sievegrad::cli {

/// The processes of a run: those that mpirun started, or this one alone.
struct Ranks {
  /// Starts MPI only under a launcher, with more than one process.
  static Ranks from_launcher() {
    return {distributed::launched_ranks() > 1 ? distributed::mpi_world() : nullptr};
  }

  int count() const { return communicator ? communicator->size() : 1; }
  /// The first rank reports, and writes files.
  bool is_first() const { return !communicator || communicator->rank() == 0; }
  /// Such as "rank 2: ", or nothing.
  std::string prefix() const {
    return communicator ? "rank " + std::to_string(communicator->rank()) + ": " : "";
  }

  void check_same(const std::string& what, const std::string& value) const {
    if (communicator) distributed::check_same(*communicator, what, value);
  }
  /// The sums of each rank's numbers. It returns once all have called it.
  std::vector<double> summed(std::vector<double> own) const {
    if (!communicator) return own;
    return communicator->start_sum(from_host(own.data(), std::ssize(own), float64))().to_vector();
  }

  std::shared_ptr<distributed::Communicator> communicator{};  ///< Null for one process.
};

}  // namespace sievegrad::cli
