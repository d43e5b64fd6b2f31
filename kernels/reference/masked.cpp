#include <sievegrad/core/detail/host_buffer.h>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

template <class T>
void softmax_of_row(const SoftmaxRows& job, Int begin, Int end) {
  const auto score = [&](Int k) {
    return job.mask == nullptr || job.mask[k] ? term(job.in.as<T>()[k]) : -HUGE_VAL;
  };
  double top = -HUGE_VAL;
  for (Int k = begin; k < end; ++k) top = math::combine(ReduceOp::Max, top, score(k));
  double total = 0;
  for (Int k = begin; k < end; ++k) total += std::exp(score(k) - top);
  for (Int k = begin; k < end; ++k) {
    const double shifted = score(k) - top;
    job.out.as<T>()[k] = narrow<T>(job.log ? shifted - std::log(total) : std::exp(shifted) / total);
  }
}

template <class T>
void softmax_gradient_of_row(const SoftmaxRows& job, Int begin, Int end) {
  const auto y = [&](Int k) { return term(job.in.as<T>()[k]); };
  const auto dy = [&](Int k) { return term(static_cast<const T*>(job.dy)[k]); };
  double total = 0;
  for (Int k = begin; k < end; ++k) total += job.log ? dy(k) : dy(k) * y(k);
  bool is_used = false;
  for (Int k = begin; k < end; ++k) is_used = is_used || dy(k) != 0;
  for (Int k = begin; k < end; ++k) {
    const double dx = job.log ? dy(k) - std::exp(y(k)) * total : y(k) * (dy(k) - total);
    job.out.as<T>()[k] = narrow<T>(is_used && (job.mask == nullptr || job.mask[k]) ? dx : 0);
  }
}

}  // namespace

void ReferenceBackend::softmax_rows(const SoftmaxRows& job) {
  const auto start = [&](Int row) {
    if (job.offsets.data == nullptr) return row * (job.in.numel() / job.rows);
    return index_at(job.offsets.data, job.offsets.dtype, row);
  };
  with_floating_type(job.in.dtype, [&]<class T>(T) {
    const auto run = job.dy == nullptr ? softmax_of_row<T> : softmax_gradient_of_row<T>;
    for (Int row = 0; row < job.rows; ++row) run(job, start(row), start(row + 1));
  });
}

void ReferenceBackend::masked_reduce(ReduceOp op, const View& in, const bool* mask, Scalar neutral,
                                     const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    const HostBuffer<T> terms(in.numel());
    ReferenceBackend::fill(neutral, {terms.data(), in.dtype, in.shape, in.strides});
    for (Int i = 0; i < in.numel(); ++i) {
      if (mask[i]) terms[i] = in.as<T>()[i];
    }
    ReferenceBackend::reduce(op, {terms.data(), in.dtype, in.shape, in.strides},
                             {out.data, out.dtype, {in.shape[0], in.shape[2]}, {in.shape[2], 1}});
  });
}

void ReferenceBackend::running_sums(const RunningSums& lines, const View& in, const View& out) {
  const Int* starts = lines.offsets.as<Int>();
  with_type(in.dtype, [&]<class T>(T) {
    for (Int line = 0; line + 1 < lines.offsets.numel(); ++line) {
      Total<T> total = 0;
      for (Int step = 0; step < starts[line + 1] - starts[line]; ++step) {
        const Int k = lines.backwards ? starts[line + 1] - 1 - step : starts[line] + step;
        total += term(in.as<T>()[k]);
        out.as<T>()[k] = narrow<T>(total);
      }
    }
  });
}

}  // namespace sievegrad::detail
