// Softmax and its gradient, over rows that are equal or ragged, and whole or masked.
//
// A team of threads takes each row, and a whole block takes each long sparse one.

#include "teams.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// A ragged row that is at least this long gets a block to itself.
constexpr Int long_row = 1024;

struct Span {
  Int begin = 0, end = 0;
};

struct Rows {
  bool log;
  Elements in, dy, out;
  const bool* mask;
  Elements offsets;
  Int count, width;

  __device__ bool is_present(Int i) const { return mask == nullptr || mask[i]; }

  __device__ Span span(Int row) const {
    if (row >= count) return {};
    if (offsets.data == nullptr) return {row * width, (row + 1) * width};
    return {offsets.index(row), offsets.index(row + 1)};
  }

  __device__ Span unless_long(Int row) const {
    const Span own = span(row);
    return offsets.data != nullptr && own.end - own.begin >= long_row ? Span{} : own;
  }

  /// Every long row holds a multiple of `long_row`, and belongs to the first of them.
  __device__ Span long_row_at(Int multiple) const {
    const Span own = span(count_below(offsets, count + 1, multiple * long_row + 1) - 1);
    const bool is_first = ceil_div(own.begin, long_row) == multiple;
    return is_first && own.end - own.begin >= long_row ? own : Span{};
  }
};

template <class C>
__device__ void forward(const Rows& rows, Int first, Int end, int lanes) {
  const auto score = [&](Int i) {
    return rows.is_present(i) ? rows.in.load<C>(i) : math::weakest<C>(ReduceOp::Max);
  };
  Partial<C> top;
  for (Int i = first; i < end; i += lanes) top = merge(ReduceOp::Max, top, {score(i), 0});
  top = merge_team(ReduceOp::Max, top, lanes, 1);

  Partial<C> total{0, 0};
  for (Int i = first; i < end; i += lanes) total.value += std::exp(score(i) - top.value);
  total = merge_team(ReduceOp::Sum, total, lanes, 1);

  const C log_total = std::log(total.value);
  for (Int i = first; i < end; i += lanes) {
    const C shifted = score(i) - top.value;
    rows.out.store(i, rows.log ? shifted - log_total : std::exp(shifted) / total.value);
  }
}

template <class C>
__device__ void backward(const Rows& rows, Int first, Int end, int lanes) {
  Partial<C> pull{0, 0};
  int is_used = 0;
  for (Int i = first; i < end; i += lanes) {
    const C dy = rows.dy.load<C>(i);
    pull.value += dy * (rows.log ? C(1) : rows.in.load<C>(i));
    is_used |= dy != 0 ? 1 : 0;
  }
  pull = merge_team(ReduceOp::Sum, pull, lanes, 1);
  is_used = over_team(ReduceOp::Max, is_used, lanes);
  for (Int i = first; i < end; i += lanes) {
    const C y = rows.in.load<C>(i);
    const C dy = rows.dy.load<C>(i);
    const C dx = rows.log ? dy - std::exp(y) * pull.value : y * (dy - pull.value);
    rows.out.store(i, is_used != 0 && rows.is_present(i) ? dx : C(0));
  }
}

/// A team of `lanes` threads takes each row.
template <class C>
__global__ void softmax_kernel(Rows rows, int lanes, bool takes_long_rows) {
  const Int team = thread_number() / lanes;
  const Span span = takes_long_rows ? rows.long_row_at(team) : rows.unless_long(team);
  if (takes_long_rows && span.begin == span.end) return;
  const Int first = span.begin + threadIdx.x % lanes;
  if (rows.dy.data == nullptr) return forward<C>(rows, first, span.end, lanes);
  backward<C>(rows, first, span.end, lanes);
}

}  // namespace

void Gpu::softmax_rows(const SoftmaxRows& job) {
  const Int size = job.in.numel();
  const Rows rows{job.log,     job.in,   {job.dy, job.in.dtype}, job.out, job.mask,
                  job.offsets, job.rows, size / job.rows};
  const bool is_ragged = job.offsets.data != nullptr;
  const int lanes = std::max(lanes_for(rows.width / 4, block_threads), is_ragged ? 4 : 1);
  with_computed_floating_type(job.in.dtype, [&]<class C>(C) {
    launch(*this, softmax_kernel<C>, team_grid<C>(job.rows * lanes), rows, lanes, false);
    if (!is_ragged || size < long_row) return;
    launch(*this, softmax_kernel<C>, team_grid<C>(ceil_div(size, long_row) * block_threads), rows,
           block_threads, true);
  });
}

}  // namespace sievegrad::detail::gpu
