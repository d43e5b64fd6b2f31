#include "ranks.h"

#include <fmt/core.h>
#include <sievegrad/ops/creation.h>

#include <cstdlib>

namespace sievegrad::cli {

Ranks Ranks::from_launcher() {
  Ranks ranks;
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* text = std::getenv(variable);
    const long launched = text == nullptr ? 1 : std::strtol(text, nullptr, 10);
    if (launched <= 1) continue;
    ranks.communicator_ = distributed::mpi_world();
    if (ranks.count() == launched) break;
    throw distributed::DistributedError(
        fmt::format("{} processes were started, but MPI sees {}. Use the mpirun of the MPI that "
                    "sievegrad was built with.",
                    launched, ranks.count()));
  }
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
