#pragma once

// One step's messages. Every rank sends the same ones in the same order, whatever its backward did:
//
// 1. An opening sum: weights, losses, a checksum of what must agree, and rank 0's random state.
// 2. A sum for each bucket of parameters that had a whole gradient in the step before.
// 3. A closing sum that counts, for each parameter, the ranks with each kind of gradient.
// 4. What that shows to be missing: rows of embeddings, and gradients that no bucket carried.

#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/core/tensor.h>
#include <sievegrad/distributed/detail/link.h>

#include <unordered_map>

namespace sievegrad::detail {

struct ReplicatedParameter {
  std::string name;
  Tensor tensor;
  bool is_bucketed = false;
};

class GradientExchange {
 public:
  struct Totals {
    double loss;
    double share;  ///< This rank's, of the weight.
    RngState random_state;
  };

  GradientExchange(Link& link, std::vector<ReplicatedParameter>& parameters, Int bucket_bytes,
                   Claims claims, double loss, double weight);

  void gradient_arrived(const Leaf& leaf);
  /// After backward: gives each parameter the mean gradient.
  Totals finish();

 private:
  enum class Progress : std::uint8_t { Waiting, Arrived, Sent, Outdated };

  struct Bucket {
    std::vector<std::size_t> members;
    Int count = 0;
    std::function<Array()> sum{};
  };

  /// The last parameters come first, as their gradients do.
  std::vector<Bucket> buckets_of(const std::function<bool(std::size_t)>& is_member) const;
  const Totals& totals();
  void send(Bucket& bucket);
  void receive(const Bucket& bucket, const std::function<bool(std::size_t)>& is_wanted) const;
  Gradient merged_rows(const Tensor& parameter);

  Link& link_;
  std::vector<ReplicatedParameter>& parameters_;
  Int bucket_bytes_;
  Claims claims_;
  double weight_;
  std::function<Numbers()> opening_;
  std::optional<Totals> totals_;
  std::unordered_map<const Leaf*, std::size_t> positions_;
  std::vector<Progress> progress_;
  std::vector<Bucket> buckets_;
  std::size_t next_bucket_ = 0;
};

}  // namespace sievegrad::detail
