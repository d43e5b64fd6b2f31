#pragma once

// A model's copies on all ranks: what DataParallel does, and what optimizers and rewiring ask of
// it.

#include <sievegrad/autograd/detail/accumulator.h>
#include <sievegrad/distributed/data_parallel.h>
#include <sievegrad/distributed/detail/gradient_exchange.h>
#include <sievegrad/kernels/detail/random_rank.h>

#include <span>

namespace sievegrad::detail {

class Replicas final : public GradientListener, public std::enable_shared_from_this<Replicas> {
 public:
  Replicas(const nn::NamedTensors& parameters, const nn::NamedTensors& buffers,
           std::shared_ptr<distributed::Communicator> communicator,
           const distributed::DataParallelOptions& options);

  /// Null unless a DataParallel holds this parameter.
  static std::shared_ptr<Replicas> of(const Tensor& parameter);

  void listen();
  double backward(const Tensor& loss, double weight);
  void gradient_arrived(const Leaf& leaf) override;
  distributed::Traffic traffic() const;

  /// Refuses a step by gradients that were not summed. The next `backward` checks that every rank
  /// stepped with the same settings.
  void note_settings(std::span<const double> settings);
  /// Rank 0's at the last `backward`, and advanced alike since.
  RngState& random_state() { return random_state_; }
  Link& rewiring_link() { return rewiring_link_; }

 private:
  /// A checksum of a parameter's positions, and what it was taken from.
  struct Fingerprint {
    Pattern pattern;
    Array mask;
    std::uint32_t checksum = 0;
  };

  Claims step_claims();

  std::shared_ptr<distributed::Communicator> communicator_;
  Link setup_link_;
  Link step_link_;
  Link rewiring_link_;
  RandomRank random_rank_{setup_link_.rank()};
  std::vector<ReplicatedParameter> parameters_;
  std::vector<Fingerprint> fingerprints_;
  Int bucket_bytes_;
  RngState random_state_;
  std::uint32_t settings_ = 0;
  std::atomic<bool> has_unsummed_gradients_ = false;
  GradientExchange* exchange_ = nullptr;  ///< During `backward`.
};

/// For an optimizer's step of a parameter, which need not have replicas.
void note_step_settings(const Tensor& parameter, std::span<const double> settings);

/// While it lives, the replicas of `weight`, if it has any, draw the same random numbers.
class CommonDraws {
 public:
  explicit CommonDraws(const Tensor& weight) : replicas_(Replicas::of(weight)) {
    if (replicas_) drawing_.emplace(replicas_->random_state());
  }

 private:
  std::shared_ptr<Replicas> replicas_;
  std::optional<DrawingFrom> drawing_;
};

}  // namespace sievegrad::detail
