#include <sievegrad/kernels/detail/compute_attention.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

/// Calls `kernel(backend, rows)` on contiguous operands, unless there is nothing to compute.
template <class Kernel>
void run_attention(const Attention& job, const Array& statistics, const Kernel& kernel) {
  if (job.q.size(0) == 0 || job.q.device().is_meta()) return;
  kernel(backend(job.q.device()),
         AttentionRows{compressed_rows(job.pattern), contiguous(job.q).view(),
                       contiguous(job.k).view(), contiguous(job.v).view(),
                       data_of(contiguous_if_defined(job.bias)), job.scale, data_of<bool>(job.kept),
                       job.kept_scale, statistics.view()});
}

/// Heads are usually a view of [batch, length, heads, width], to which results then go back without
/// a copy.
Array empty_heads_like(const Array& x, Int heads, Int width) {
  Dims order{0, 1, 2, 3};
  if (std::min({x.strides()[0], x.strides()[1], x.strides()[2]}) > 0) {
    std::stable_sort(order.begin(), order.end() - 1,
                     [&](Int a, Int b) { return x.strides()[a] > x.strides()[b]; });
  }
  const Shape shape{x.size(0), heads, x.size(2), width};
  const Array packed = empty(permuted(shape, order), x.dtype(), x.device());
  return packed.restrided(shape, permuted(packed.strides(), inverse_permutation(order)));
}

PackedSequences sequences_of(const SequenceOffsets& given) {
  if (!given.offsets.defined()) return {};
  return {data_of<Int>(given.offsets), given.offsets.size(0) - 1, given.longest};
}

/// `flags` is the job's, made contiguous.
AttentionTiles tiles_of(const TiledAttention& job, const Array& flags, const Array& statistics,
                        const Array& drawn_key, const Array& y = {}) {
  return {job.q.view(),
          job.k.view(),
          job.v.view(),
          job.scale,
          job.is_causal,
          job.blocks.is_sparse() ? compressed_rows(job.blocks) : CompressedRows(),
          view_of(flags),
          job.dropout,
          data_of<RandomKey>(drawn_key),
          data_of(statistics),
          data_of<bool>(job.key_flags),
          sequences_of(job.queries),
          sequences_of(job.keys),
          view_of(y)};
}

}  // namespace

std::array<Array, 3> tiled_attention(const TiledAttention& job) {
  const Array& q = job.q;
  const Array y = empty_heads_like(q, q.size(1), job.v.size(3));
  const Array statistics =
      empty({q.size(0), q.size(1), q.size(2), 2}, accumulation_dtype(q.dtype()), q.device());
  const Array drawn_key = empty(job.dropout.p > 0 ? 2 : 0, int64, q.device());
  backend(q.device())
      .tiled_attention(tiles_of(job, contiguous_if_defined(job.flags), statistics, drawn_key),
                       y.view());
  return {y, statistics, drawn_key};
}

std::array<Array, 3> tiled_attention_backward(const TiledAttention& job, const Array& statistics,
                                              const Array& drawn_key, const Array& y,
                                              const Array& dy) {
  const auto like = [&](const Array& x) { return empty_heads_like(x, dy.size(1), x.size(3)); };
  const Array dq = like(job.q), dk = like(job.k), dv = like(job.v);
  backend(dy.device())
      .tiled_attention_backward(
          tiles_of(job, contiguous_if_defined(job.flags), statistics, drawn_key, y), dy.view(),
          dq.view(), dk.view(), dv.view());
  return {dq, dk, dv};
}

std::array<Array, 2> attention(const Attention& job) {
  const Array& q = job.q;
  const Array y = empty({q.size(0), q.size(1), job.v.size(2)}, q.dtype(), q.device());
  const Array statistics =
      empty({q.size(0), q.size(1), 2}, accumulation_dtype(q.dtype()), q.device());
  run_attention(job, statistics, [&](Backend& kernels, const AttentionRows& rows) {
    kernels.attention(rows, y.view());
  });
  return {y, statistics};
}

std::array<Array, 4> attention_backward(const Attention& job, const Array& statistics,
                                        const Array& dy, bool wants_bias) {
  const auto like = [](const Array& x) { return empty(x.shape(), x.dtype(), x.device()); };
  const Array dq = like(job.q), dk = like(job.k), dv = like(job.v);
  const Array dbias =
      wants_bias ? empty({dy.size(0), job.pattern.stored()}, statistics.dtype(), dy.device())
                 : Array();
  run_attention(job, statistics, [&](Backend& kernels, const AttentionRows& rows) {
    kernels.attention_backward(rows, contiguous(dy).view(), dq.view(), dk.view(), dv.view(),
                               data_of(dbias));
  });
  return {dq, dk, dv, dbias};
}

}  // namespace sievegrad::detail::compute
