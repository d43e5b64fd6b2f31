#include <sievegrad/kernels/detail/loop_nest.h>

#include "elements.cuh"
#include "moves.h"

namespace sievegrad::detail::gpu {
namespace {

/// Elements a thread. It loads them all before it uses one, to keep enough reads in flight.
constexpr int batch = 4;

/// Views of one shape. The first is the output.
template <int Count>
struct Operands {
  explicit Operands(const std::array<const View*, Count>& views)
      : count(views[0]->numel()), writes_integers(!is_floating_point(views[0]->dtype)) {
    const LoopNest<Count> nest(views);
    rank = static_cast<int>(nest.sizes.size());
    std::copy(nest.sizes.begin(), nest.sizes.end(), sizes);
    for (int v = 0; v < Count; ++v) {
      elements[v] = *views[v];
      std::copy(nest.strides[v].begin(), nest.strides[v].end(), strides[v]);
    }
  }

  Int count;
  bool writes_integers;
  int rank;
  Elements elements[Count];
  Int sizes[Shape::max_rank] = {};
  Int strides[Count][Shape::max_rank] = {};
};

/// One thread's batch of positions in each operand.
template <int Count>
class Positions {
 public:
  __device__ explicit Positions(const Operands<Count>& operands) : operands_(operands) {
    Int rest[batch];
    for (int i = 0; i < batch; ++i) {
      rest[i] = (Int{blockIdx.x} * batch + i) * block_threads + threadIdx.x;
      inside_[i] = rest[i] < operands.count;
    }
#pragma unroll 1
    for (int d = operands.rank - 1; d > 0; --d) {
      for (int i = 0; i < batch; ++i) {
        const auto outer = static_cast<Int>(std::uint64_t(rest[i]) / operands.sizes[d]);
        advance(i, d, rest[i] - outer * operands.sizes[d]);
        rest[i] = outer;
      }
    }
    for (int i = 0; i < batch; ++i) advance(i, 0, rest[i]);
  }

  template <class C>
  __device__ void load(int operand, C (&values)[batch]) const {
    const Elements& from = operands_.elements[operand];
    with_elements<C>(from.data, from.dtype, [&](const auto* typed) {
      for (int i = 0; i < batch; ++i) {
        values[i] = inside_[i] ? widen(typed[offsets_[operand][i]]) : C(0);
      }
    });
  }

  /// Converts to the output's dtype, whichever it is.
  template <class C>
  __device__ void store(const C (&values)[batch]) const {
    const Elements& to = operands_.elements[0];
    const auto write = [&]<class T>(T* typed) {
      for (int i = 0; i < batch; ++i) {
        if (inside_[i]) typed[offsets_[0][i]] = narrow<T>(values[i]);
      }
    };
    if (to.dtype == float64) return with_elements<double>(to.data, to.dtype, write);
    if (operands_.writes_integers) return with_elements<Int>(to.data, to.dtype, write);
    with_elements<float>(to.data, to.dtype, write);
  }

 private:
  __device__ void advance(int i, int dimension, Int steps) {
    for (int v = 0; v < Count; ++v) offsets_[v][i] += steps * operands_.strides[v][dimension];
  }

  const Operands<Count>& operands_;
  Int offsets_[Count][batch] = {};
  bool inside_[batch];
};

/// Drops the first value and appends `last`. A loop that works on the first value and then shifts
/// needs no unrolling to stay in registers, so the long switch over operations is compiled once.
template <class C>
__device__ void shift_in(C (&values)[batch], C last) {
  for (int i = 1; i < batch; ++i) values[i - 1] = values[i];
  values[batch - 1] = last;
}

template <class C>
__global__ void fill_kernel(const __grid_constant__ Operands<1> operands, C value) {
  C values[batch];
  for (C& each : values) each = value;
  Positions<1>(operands).store(values);
}

template <class C>
__global__ void copy_kernel(const __grid_constant__ Operands<2> operands) {
  const Positions<2> at(operands);
  C values[batch];
  at.load(1, values);
  at.store(values);
}

template <class C>
__global__ void unary_kernel(const __grid_constant__ Operands<2> operands, UnaryOp op) {
  const Positions<2> at(operands);
  C x[batch];
  at.load(1, x);
#pragma unroll 1
  for (int i = 0; i < batch; ++i) shift_in(x, math::unary(op, x[0]));
  at.store(x);
}

template <class C, class Op>
__global__ void pairwise_kernel(const __grid_constant__ Operands<3> operands, Op op) {
  const Positions<3> at(operands);
  C a[batch];
  C b[batch];
  at.load(1, a);
  at.load(2, b);
#pragma unroll 1
  for (int i = 0; i < batch; ++i) {
    if constexpr (std::is_same_v<Op, BinaryOp>) {
      shift_in(a, math::binary(op, a[0], b[0]));
    } else {
      shift_in(a, C(math::compare(op, a[0], b[0])));
    }
    shift_in(b, C(0));
  }
  at.store(a);
}

template <class C>
__global__ void where_kernel(const __grid_constant__ Operands<4> operands) {
  const Positions<4> at(operands);
  Int condition[batch];
  C a[batch];
  C b[batch];
  at.load(1, condition);
  at.load(2, a);
  at.load(3, b);
  for (int i = 0; i < batch; ++i) a[i] = condition[i] != 0 ? a[i] : b[i];
  at.store(a);
}

Grid grid_for(const View& out) { return threads_for(ceil_div(out.numel(), batch)); }

template <class Op>
void pairwise(Card& card, Op op, const View& a, const View& b, const View& out) {
  with_computed_type(a.dtype, [&]<class C>(C) {
    launch(card, pairwise_kernel<C, Op>, grid_for(out), Operands<3>({&out, &a, &b}), op);
  });
}

}  // namespace

void Card::fill(Scalar value, const View& out) {
  const Operands<1> operands({&out});
  if (value.dtype() == float64) {
    return launch(*this, fill_kernel<double>, grid_for(out), operands, value.to_double());
  }
  launch(*this, fill_kernel<Int>, grid_for(out), operands, value.to<Int>());
}

void Card::copy(const View& in, const View& out) {
  if (copy_without_converting(*this, in, out)) return;
  with_computed_type(in.dtype, [&]<class C>(C) {
    launch(*this, copy_kernel<C>, grid_for(out), Operands<2>({&out, &in}));
  });
}

void Card::unary(UnaryOp op, const View& in, const View& out) {
  with_computed_type(in.dtype, [&]<class C>(C) {
    launch(*this, unary_kernel<C>, grid_for(out), Operands<2>({&out, &in}), op);
  });
}

void Card::binary(BinaryOp op, const View& a, const View& b, const View& out) {
  pairwise(*this, op, a, b, out);
}

void Card::compare(CompareOp op, const View& a, const View& b, const View& out) {
  pairwise(*this, op, a, b, out);
}

void Card::where(const View& condition, const View& a, const View& b, const View& out) {
  with_computed_type(a.dtype, [&]<class C>(C) {
    launch(*this, where_kernel<C>, grid_for(out), Operands<4>({&out, &condition, &a, &b}));
  });
}

}  // namespace sievegrad::detail::gpu
