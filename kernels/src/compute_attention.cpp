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

}  // namespace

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
