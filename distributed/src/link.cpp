#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/distributed/detail/link.h>
#include <sievegrad/kernels/detail/compute.h>

#include <zlib.h>

#include <numeric>
#include <sstream>

namespace sievegrad::detail {
namespace {

using distributed::DistributedError;

/// The memory of `x`, which is contiguous, read as another dtype and shape.
Array reinterpreted(const Array& x, DType dtype, const Shape& shape) {
  return {x.impl()->storage, {x.view().data, dtype, shape, contiguous_strides(shape)}};
}

Array bytes_of(const Array& x) {
  return reinterpreted(compute::clone(x), uint8, x.numel() * element_size(x.dtype()));
}

/// A communicator may be the user's own.
Array checked_result(const Tensor& result, Int count, const Array& given) {
  if (!result.defined() || result.is_sparse() || result.shape() != Shape(count) ||
      result.dtype() != given.dtype() || result.device() != given.device()) {
    fail<DistributedError>("the communicator must give a vector of {} {} on {}.", count,
                           given.dtype(), given.device());
  }
  return compute::contiguous(values_of(result).alias());
}

std::string claims_text(const Claims& claims) {
  std::string text;
  for (const auto& [name, value] : claims)
    text.append(name).append(1, 0).append(value).append(1, 0);
  return text;
}

}  // namespace

Link::Link(distributed::Communicator& communicator)
    : communicator_(communicator), rank_(communicator.rank()), size_(communicator.size()) {
  if (rank_ < 0 || rank_ >= size_)
    fail<DistributedError>("the communicator calls itself rank {} of {}.", rank_, size_);
}

std::function<Array()> Link::start_sum(const Array& own) {
  const Array flat = compute::contiguous(compute::reshape(own, own.numel()));
  bytes_sent_ += flat.numel() * element_size(flat.dtype());
  return [wait = communicator_.start_sum(wrap(flat)), flat, shape = own.shape()] {
    return compute::reshape(checked_result(wait(), flat.numel(), flat), shape);
  };
}

std::function<Numbers()> Link::start_sum(const Numbers& own) {
  return [wait = start_sum(compute::from_host(own.data(), std::ssize(own), float64, cpu))] {
    return wrap(wait()).to_vector();
  };
}

Array Link::broadcast(const Array& own) {
  const auto from_first = [&](const Array& x) {
    if (x.numel() == 0) return x;
    const Array bytes = bytes_of(x);
    bytes_sent_ += bytes.numel();
    const Array given = checked_result(communicator_.broadcast(wrap(bytes)), bytes.numel(), bytes);
    return reinterpreted(compute::clone(given), x.dtype(), x.shape());
  };
  Shape shape = own.shape();
  compute::to_host(from_first(compute::from_host(shape.begin(), shape.size(), int64, cpu)),
                   shape.begin());
  return from_first(rank_ == 0 ? own : compute::zeros(shape, own.dtype(), own.device()));
}

std::vector<Int> Link::gather_counts(Int own) {
  const Array all = gather_bytes(bytes_of(compute::full(1, own, int64, cpu)),
                                 std::vector<Int>(size_, sizeof(Int)));
  return wrap(reinterpreted(all, int64, size_)).to_vector<Int>();
}

Array Link::gather_bytes(const Array& own, const std::vector<Int>& counts) {
  const Int total = std::accumulate(counts.begin(), counts.end(), Int{0});
  if (total == 0) return own;
  bytes_sent_ += own.numel();
  // A copy, which is aligned for any dtype.
  return compute::clone(checked_result(communicator_.gather(wrap(own), counts), total, own));
}

Array Link::gather(const Array& rows) {
  Shape shape = rows.shape();
  std::vector<Int> counts = gather_counts(shape[0]);
  shape[0] = std::accumulate(counts.begin(), counts.end(), Int{0});
  for (Int& count : counts) count *= product(shape, 1, shape.size()) * element_size(rows.dtype());
  return reinterpreted(gather_bytes(bytes_of(rows), counts), rows.dtype(), shape);
}

RngState Link::first_ranks_random_state() {
  return summed_random_state(start_sum(random_state_terms(rank_))().data());
}

bool Link::is_same_on_every_rank(std::uint32_t checksum) {
  return ranks_agree(start_sum(agreement_terms(checksum))().data(), size_);
}

void Link::check_same(const Claims& claims) {
  if (!is_same_on_every_rank(checksum(claims))) refuse_difference(claims);
}

void Link::refuse_difference(const Claims& claims) {
  const std::string own = claims_text(claims);
  const std::vector<Int> counts = gather_counts(std::ssize(own));
  const Array all =
      gather_bytes(compute::from_host(own.data(), std::ssize(own), uint8, cpu), counts);
  const char* text = all.view().as<char>();
  const std::string first(text, counts[0]);
  int rank = 0;
  while (rank + 1 < size_ && std::string_view(text, counts[rank]) == first) text += counts[rank++];
  std::array lists{std::istringstream(first), std::istringstream(std::string(text, counts[rank]))};
  std::array<std::pair<std::string, std::string>, 2> found;
  do {
    found = {};
    for (int i = 0; i < 2; ++i)
      std::getline(std::getline(lists[i], found[i].first, '\0'), found[i].second, '\0');
  } while (found[0] == found[1] && lists[0]);
  if (found[0].first != found[1].first) {
    fail<DistributedError>(
        "rank 0 has '{}' where rank {} has '{}'. Run the same code on every rank.", found[0].first,
        rank, found[1].first);
  }
  fail<DistributedError>("{} is {} on rank 0, but {} on rank {}. Make it the same on every rank.",
                         found[0].first, found[0].second, found[1].second, rank);
}

std::uint32_t checksum(std::string_view bytes, std::uint32_t start) {
  if (bytes.empty()) return start;
  return crc32_z(start, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::uint32_t checksum(const Claims& claims) { return checksum(claims_text(claims)); }

// Numbers are all equal just if n x the sum of squares is the square of the sum. Halves of 16 bits
// keep both sums exact in float64, for up to 2^21 ranks.
Numbers agreement_terms(std::uint32_t checksum) {
  const double low = checksum & 0xffffU;
  const double high = checksum >> 16;
  return {low, low * low, high, high * high};
}

bool ranks_agree(const double* sums, int ranks) {
  const auto are_equal = [&](double sum, double squares) {
    const double mean = std::floor(sum / ranks);
    return mean * ranks == sum && mean * mean * ranks == squares;
  };
  return are_equal(sums[0], sums[1]) && are_equal(sums[2], sums[3]);
}

Numbers random_state_terms(int rank) {
  const RngState state = rank == 0 ? get_rng_state() : RngState{};
  const auto half = [](std::uint64_t bits) { return static_cast<double>(bits & 0xffffffffU); };
  return {half(state.seed), half(state.seed >> 32), half(state.draws), half(state.draws >> 32)};
}

RngState summed_random_state(const double* sums) {
  const auto whole = [](double low, double high) {
    return static_cast<std::uint64_t>(low) | static_cast<std::uint64_t>(high) << 32;
  };
  return {whole(sums[0], sums[1]), whole(sums[2], sums[3])};
}

DrawingFrom::DrawingFrom(RngState& state) : state_(state), draws_(state) {}

DrawingFrom::~DrawingFrom() {
  const RngState before = std::exchange(state_, get_rng_state());
  draws_.reset();
  skip_draws(state_.draws - before.draws);
}

}  // namespace sievegrad::detail

void sievegrad::distributed::check_same(Communicator& communicator, const std::string& what,
                                        const std::string& value) {
  detail::Link(communicator).check_same({{what, value}});
}
