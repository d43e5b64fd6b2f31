#pragma once

// A communicator's collectives on Arrays and texts, with a count of the bytes handed over.

#include <sievegrad/core/detail/array.h>
#include <sievegrad/distributed/communicator.h>
#include <sievegrad/kernels/detail/private_draws.h>

namespace sievegrad::detail {

using Numbers = std::vector<double>;
/// What every rank must agree on: names, and their values.
using Claims = std::vector<std::pair<std::string, std::string>>;

class Link {
 public:
  explicit Link(distributed::Communicator& communicator);

  int rank() const { return rank_; }
  int size() const { return size_; }
  Int bytes_sent() const { return bytes_sent_; }

  /// `own` may be overwritten.
  std::function<Array()> start_sum(const Array& own);
  std::function<Numbers()> start_sum(const Numbers& own);
  /// Rank 0's, whose shape may be another.
  Array broadcast(const Array& own);
  /// Every rank's rows, one after another.
  Array gather(const Array& rows);

  RngState first_ranks_random_state();
  bool is_same_on_every_rank(std::uint32_t checksum);
  /// Throws on every rank, naming the first difference, unless all make the same claims.
  void check_same(const Claims& claims);
  /// The same, once the ranks know that they differ.
  [[noreturn]] void refuse_difference(const Claims& claims);

 private:
  std::vector<Int> gather_counts(Int own);
  Array gather_bytes(const Array& own, const std::vector<Int>& counts);

  distributed::Communicator& communicator_;
  int rank_;
  int size_;
  Int bytes_sent_ = 0;
};

std::uint32_t checksum(std::string_view bytes, std::uint32_t start = 0);
std::uint32_t checksum(const Claims& claims);

/// Four numbers from whose sums every rank can tell whether all had this checksum.
Numbers agreement_terms(std::uint32_t checksum);
bool ranks_agree(const double* sums, int ranks);

/// Four whose sums are rank 0's random state.
Numbers random_state_terms(int rank);
RngState summed_random_state(const double* sums);

/// While it lives, draws come from `state`, which advances. So does the usual stream afterwards, as
/// it would have in a single process.
class DrawingFrom {
 public:
  explicit DrawingFrom(RngState& state);
  DrawingFrom(const DrawingFrom&) = delete;
  DrawingFrom& operator=(const DrawingFrom&) = delete;
  ~DrawingFrom();

 private:
  RngState& state_;
  std::optional<PrivateDraws> draws_;
  PerRankRandomGuard alike_{false};
};

}  // namespace sievegrad::detail
