#include "teams.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <class C>
struct Mask {
  const bool* present = nullptr;  ///< Null if every term is.
  C neutral = 0;
};

/// Cuts n into pieces and reduces each: [outer, n, inner] to [outer, pieces, inner].
struct Pass {
  static constexpr int terms_per_lane = 32;

  ReduceOp op;
  Elements in;
  const Int* in_positions;  ///< Null in the first pass.
  Elements out;             ///< Either output may be null.
  Int* out_positions;
  Int outer, n, inner, pieces;
  int across;  ///< Neighbouring threads, on neighbouring inner positions.
  int along;   ///< Threads that share one piece.
};

template <class C>
__global__ void reduce_kernel(Pass pass, Mask<C> mask) {
  const Int strips = ceil_div(pass.inner, pass.across);
  const Int team = thread_number() / (Int{pass.across} * pass.along);
  const int lane = threadIdx.x / pass.across % pass.along;
  const Int inner = team % strips * pass.across + threadIdx.x % pass.across;
  const Int piece = team / strips % pass.pieces;
  const Int outer = team / strips / pass.pieces;
  const bool inside = outer < pass.outer && inner < pass.inner;
  const Int length = Int{pass.along} * Pass::terms_per_lane;
  const Int end = inside ? lesser(pass.n, (piece + 1) * length) : 0;

  Partial<C> total;
  constexpr int batch = 4;
#pragma unroll 1
  for (Int first = piece * length + lane; first < end; first += Int{batch} * pass.along) {
    Partial<C> terms[batch];
    with_elements<C>(pass.in.data, pass.in.dtype, [&](const auto* typed) {
      for (Int i = 0; i < batch; ++i) {
        const Int k = first + i * pass.along;
        const Int at = (outer * pass.n + k) * pass.inner + inner;
        if (k >= end) continue;
        terms[i] = {mask.present == nullptr || mask.present[at] ? widen(typed[at]) : mask.neutral,
                    pass.in_positions ? pass.in_positions[at] : k};
      }
    });
    for (const Partial<C>& term : terms) total = merge(pass.op, total, term);
  }
  total = merge_team(pass.op, total, pass.along, pass.across);

  if (!inside || lane != 0) return;
  if (total.position < 0 && pass.op == ReduceOp::Prod) total.value = 1;
  const Int at = (outer * pass.pieces + piece) * pass.inner + inner;
  if (pass.out.data != nullptr) pass.out.store(at, total.value);
  if (pass.out_positions != nullptr) pass.out_positions[at] = total.position;
}

template <class C>
void reduce_in_passes(Gpu& gpu, ReduceOp op, const View& in, const Int* in_positions, Elements out,
                      Int* out_positions, Mask<C> mask = {}) {
  Pass pass{op, in, in_positions, out, out_positions, in.shape[0], in.shape[1], in.shape[2], 1,
            1,  1};
  pass.across = lanes_for(pass.inner, warp_size);
  pass.along = lanes_for(pass.n / 4, block_threads / pass.across);
  pass.pieces = std::max<Int>(ceil_div(pass.n, Int{pass.along} * Pass::terms_per_lane), 1);
  const Int teams = pass.outer * pass.pieces * ceil_div(pass.inner, pass.across);
  const Grid grid = team_grid<C>(teams * pass.across * pass.along);
  if (pass.pieces == 1) return launch(gpu, reduce_kernel<C>, grid, pass, mask);

  const Shape shape{pass.outer, pass.pieces, pass.inner};
  const DeviceArray values(gpu, sievegrad::dtype_of<C>, shape);
  const DeviceArray positions(gpu, int64, shape);
  pass.out = values.view();
  pass.out_positions = positions.as<Int>();
  launch(gpu, reduce_kernel<C>, grid, pass, mask);
  reduce_in_passes<C>(gpu, op, values.view(), positions.as<Int>(), out, out_positions);
}

}  // namespace

void Gpu::reduce(ReduceOp op, const View& in, const View& out) {
  masked_reduce(op, in, nullptr, 0, out);
}

void Gpu::masked_reduce(ReduceOp op, const View& in, const bool* mask, Scalar neutral,
                        const View& out) {
  with_computed_type(in.dtype, [&]<class C>(C) {
    reduce_in_passes<C>(*this, op, in, nullptr, out, nullptr, {mask, neutral.to<C>()});
  });
}

void Gpu::arg_reduce(ReduceOp op, const View& in, const View& out) {
  with_computed_type(in.dtype, [&]<class C>(C) {
    reduce_in_passes<C>(*this, op, in, nullptr, {}, out.as<Int>());
  });
}

}  // namespace sievegrad::detail::gpu
