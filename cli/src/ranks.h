#pragma once

#include <sievegrad/distributed/communicator.h>

namespace sievegrad::cli {

/// The processes of a run: those that mpirun started, or this one alone.
class Ranks {
 public:
  /// Alone.
  Ranks() = default;
  /// Starts MPI only under a launcher, with more than one process.
  static Ranks from_launcher();

  /// Null for one process.
  const std::shared_ptr<distributed::Communicator>& communicator() const { return communicator_; }
  int count() const { return communicator_ ? communicator_->size() : 1; }
  /// The first rank reports, and writes files.
  bool is_first() const { return !communicator_ || communicator_->rank() == 0; }
  /// Such as "rank 2: ", or nothing.
  std::string prefix() const;

  void check_same(const std::string& what, const std::string& value) const;
  /// The sums of each rank's numbers. It returns once all have called it.
  std::vector<double> summed(std::vector<double> own) const;

 private:
  std::shared_ptr<distributed::Communicator> communicator_;
};

}  // namespace sievegrad::cli
