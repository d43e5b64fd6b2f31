// Elementwise kernels for any strides and dtypes, where those of contiguous_maps.h do not apply.

#include <sievegrad/kernels/detail/loop_nest.h>
#include <sievegrad/kernels/detail/unary_math.h>

#include "contiguous_maps.h"
#include "elements.cuh"
#include "moves.h"

namespace sievegrad::detail::gpu {
namespace {

/// Elements a thread. It loads them all before it uses one, to keep enough reads in flight.
constexpr int batch = 4;

/// An output, and then inputs of its shape. An input without elements is a number.
template <int Count>
struct Operands {
  explicit Operands(const std::array<ViewOrNumber, Count>& given)
      : count(given[0].view->numel()), writes_integers(!is_floating_point(given[0].view->dtype)) {
    // A number borrows the output's strides, so that it keeps no loops from merging.
    std::array<const View*, Count> views;
    for (int v = 0; v < Count; ++v)
      views[v] = given[v].view != nullptr ? given[v].view : given[0].view;
    const LoopNest<Count> nest(views);
    rank = static_cast<int>(nest.sizes.size());
    std::copy(nest.sizes.begin(), nest.sizes.end(), sizes);
    for (int v = 0; v < Count; ++v) {
      if (given[v].view != nullptr) elements[v] = *views[v];
      const Scalar number = given[v].number;
      reals[v] = number.to_double();
      integers[v] = number.dtype() == float64 ? 0 : number.to<Int>();
      std::copy(nest.strides[v].begin(), nest.strides[v].end(), strides[v]);
    }
  }

  Int count;
  bool writes_integers;
  int rank;
  Elements elements[Count];
  double reals[Count];
  Int integers[Count];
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
    if (from.data == nullptr) {
      const C number =
          std::is_integral_v<C> ? C(operands_.integers[operand]) : C(operands_.reals[operand]);
      for (C& each : values) each = number;
      return;
    }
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
__global__ void copy_kernel(const __grid_constant__ Operands<2> operands) {
  const Positions<2> at(operands);
  C values[batch];
  at.load(1, values);
  at.store(values);
}

template <class C>
__global__ void unary_kernel(const __grid_constant__ Operands<2> operands, UnaryOp op, C p, C q) {
  const Positions<2> at(operands);
  C x[batch];
  at.load(1, x);
#pragma unroll 1
  for (int i = 0; i < batch; ++i) shift_in(x, math::unary(op, x[0], p, q));
  at.store(x);
}

/// `Op` is a BinaryOp, a CompareOp, or the UnaryFunction whose gradient is wanted.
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
    } else if constexpr (std::is_same_v<Op, UnaryFunction>) {
      shift_in(a, math::unary_gradient(op.op, a[0], b[0], C(op.p), C(op.q)));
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
void pairwise(Gpu& gpu, Op op, DType dtype, ViewOrNumber a, ViewOrNumber b, const View& out) {
  with_computed_type(dtype, [&]<class C>(C) {
    launch(gpu, pairwise_kernel<C, Op>, grid_for(out), Operands<3>({out, a, b}), op);
  });
}

void convert(Gpu& gpu, DType dtype, ViewOrNumber in, const View& out) {
  if (contiguous_copy(gpu, in, out)) return;
  with_computed_type(dtype, [&]<class C>(C) {
    launch(gpu, copy_kernel<C>, grid_for(out), Operands<2>({out, in}));
  });
}

}  // namespace

void Gpu::fill(Scalar value, const View& out) { convert(*this, value.dtype(), value, out); }

void Gpu::copy(const View& in, const View& out) {
  if (!copy_without_converting(*this, in, out)) convert(*this, in.dtype, in, out);
}

void Gpu::unary(UnaryFunction f, const View& in, const View& out) {
  if (contiguous_unary(*this, f, in, out)) return;
  with_computed_type(in.dtype, [&]<class C>(C) {
    launch(*this, unary_kernel<C>, grid_for(out), Operands<2>({out, in}), f.op,
           math::convert<C>(f.p), math::convert<C>(f.q));
  });
}

void Gpu::unary_gradient(UnaryFunction f, const View& dy, const View& read, const View& out) {
  if (contiguous_unary_gradient(*this, f, dy, read, out)) return;
  with_computed_floating_type(out.dtype, [&]<class C>(C) {
    launch(*this, pairwise_kernel<C, UnaryFunction>, grid_for(out), Operands<3>({out, dy, read}),
           f);
  });
}

void Gpu::binary(BinaryOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  if (contiguous_binary(*this, op, a, b, out)) return;
  pairwise(*this, op, out.dtype, a, b, out);
}

void Gpu::compare(CompareOp op, ViewOrNumber a, ViewOrNumber b, const View& out) {
  if (contiguous_compare(*this, op, a, b, out)) return;
  pairwise(*this, op, (a.view != nullptr ? a : b).view->dtype, a, b, out);
}

void Gpu::where(const View& condition, ViewOrNumber a, ViewOrNumber b, const View& out) {
  if (contiguous_where(*this, condition, a, b, out)) return;
  with_computed_type(out.dtype, [&]<class C>(C) {
    launch(*this, where_kernel<C>, grid_for(out), Operands<4>({out, condition, a, b}));
  });
}

}  // namespace sievegrad::detail::gpu
