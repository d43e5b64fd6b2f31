#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/sampling.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

Array random_bits(Int count, Device device) {
  return random(Distribution::Bits, count, int64, device);
}

/// `count` distinct, ascending numbers below `limit`.
Array sample_distinct(Int limit, Int count, Device device) {
  if (limit / 4 <= count) return top_k(random_bits(limit, device), count);
  // At most a quarter of the draws repeat, so few rounds are needed.
  Array pool = empty(0, int64, device);
  while (pool.size(0) < count) {
    const Int missing = count - pool.size(0);
    const Int spare = std::min(missing, static_cast<Int>(2.0 * missing * count / limit)) + 16;
    pool = distinct(concat(
        {pool, binary(BinaryOp::Remainder, random_bits(missing + spare, device), limit)}, 0));
  }
  return gather(pool, top_k(random_bits(pool.size(0), device), count));
}

}  // namespace

Array sample_free_keys(const Array& taken, Int limit, Int count) {
  Array ranks = sample_distinct(limit - taken.size(0), count, taken.device());
  if (taken.size(0) == 0) return ranks;
  // The free key of rank r is r plus the count of taken keys that have at most r free keys below.
  const Array free_below = binary(BinaryOp::Sub, taken, iota(taken.size(0), taken.device()));
  return binary(BinaryOp::Add, ranks, lower_bound(free_below, binary(BinaryOp::Add, ranks, 1)));
}

}  // namespace sievegrad::detail
