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

AttentionResult attention(const Attention& job) {
  const Array& q = job.q;
  AttentionResult result{
      empty({q.size(0), q.size(1), job.v.size(2)}, q.dtype(), q.device()),
      empty({q.size(0), q.size(1), 2}, accumulation_dtype(q.dtype()), q.device())};
  run_attention(job, result.statistics, [&](Backend& kernels, const AttentionRows& rows) {
    kernels.attention(rows, result.output.view());
  });
  return result;
}

AttentionGradients attention_backward(const Attention& job, const Array& statistics,
                                      const Array& dy, bool wants_bias) {
  const auto like = [](const Array& x) { return empty(x.shape(), x.dtype(), x.device()); };
  AttentionGradients grads{like(job.q), like(job.k), like(job.v), {}};
  if (wants_bias) {
    grads.bias = empty({dy.size(0), job.pattern.stored()}, statistics.dtype(), dy.device());
  }
  run_attention(job, statistics, [&](Backend& kernels, const AttentionRows& rows) {
    kernels.attention_backward(rows, contiguous(dy).view(), grads.q.view(), grads.k.view(),
                               grads.v.view(), data_of(grads.bias));
  });
  return grads;
}

}  // namespace sievegrad::detail::compute
