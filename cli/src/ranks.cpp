#include "ranks.h"

#include <fmt/core.h>
#include <sievegrad/ops/creation.h>

namespace sievegrad::cli {

Ranks Ranks::from_launcher() {
  Ranks ranks;
  if (distributed::launched_ranks() > 1) ranks.communicator_ = distributed::mpi_world();
  return ranks;
}

std::string Ranks::prefix() const {
  return communicator_ ? fmt::format("rank {}: ", communicator_->rank()) : "";
}

void Ranks::check_same(const std::string& what, const std::string& value) const {
  if (communicator_) distributed::check_same(*communicator_, what, value);
}

std::vector<double> Ranks::summed(std::vector<double> own) const {
  if (!communicator_) return own;
  return communicator_->start_sum(from_host(own.data(), std::ssize(own), float64))().to_vector();
}

}  // namespace sievegrad::cli
