#include "elements.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// A reduction so far. Max and Min also know where their value stood; -1 means no element yet.
template <class C>
struct Partial {
  C value = 0;
  Int position = -1;
};

template <class C>
__device__ Partial<C> merge(ReduceOp op, Partial<C> a, Partial<C> b) {
  if (a.position < 0) return b;
  if (b.position < 0) return a;
  if (op == ReduceOp::Sum || op == ReduceOp::Prod) return {math::combine(op, a.value, b.value), 0};
  const bool takes_b = b.position < a.position ? !math::beats(op, a.value, b.value)
                                               : math::beats(op, b.value, a.value);
  return takes_b ? b : a;
}

/// Merges, in a fixed tree, the partials of teams of `lanes` threads that lie `spacing` apart, and
/// gives each thread its team's result. The whole block calls it.
template <class C>
__device__ Partial<C> merge_team(ReduceOp op, Partial<C> own, int lanes, int spacing) {
  if (lanes == 1) return own;
  auto* slot = shared_memory<Partial<C>>() + threadIdx.x;
  const int lane = threadIdx.x / spacing % lanes;
  *slot = own;
  __syncthreads();
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane < half) *slot = merge(op, *slot, slot[Int{half} * spacing]);
    __syncthreads();
  }
  own = *(slot - Int{lane} * spacing);
  __syncthreads();
  return own;
}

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
__global__ void reduce_kernel(Pass pass) {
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
        if (k < end) terms[i] = {widen(typed[at]), pass.in_positions ? pass.in_positions[at] : k};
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
Grid team_grid(Int threads) {
  return {.blocks = ceil_div(threads, block_threads),
          .shared_bytes = sizeof(Partial<C>[block_threads])};
}

template <class C>
void reduce_in_passes(Card& card, ReduceOp op, const View& in, const Int* in_positions,
                      Elements out, Int* out_positions) {
  Pass pass{op, in, in_positions, out, out_positions, in.shape[0], in.shape[1], in.shape[2], 1,
            1,  1};
  pass.across = lanes_for(pass.inner, warp_size);
  pass.along = lanes_for(pass.n / 4, block_threads / pass.across);
  pass.pieces = std::max<Int>(ceil_div(pass.n, Int{pass.along} * Pass::terms_per_lane), 1);
  const Int teams = pass.outer * pass.pieces * ceil_div(pass.inner, pass.across);
  const Grid grid = team_grid<C>(teams * pass.across * pass.along);
  if (pass.pieces == 1) return launch(card, reduce_kernel<C>, grid, pass);

  const Shape shape{pass.outer, pass.pieces, pass.inner};
  const DeviceArray values(card, sievegrad::dtype_of<C>, shape);
  const DeviceArray positions(card, int64, shape);
  pass.out = values.view();
  pass.out_positions = positions.as<Int>();
  launch(card, reduce_kernel<C>, grid, pass);
  reduce_in_passes<C>(card, op, values.view(), positions.as<Int>(), out, out_positions);
}

/// A team of `lanes` threads takes each row.
template <class C>
__global__ void softmax_kernel(bool log, Elements in, Elements out, Int rows, Int n, int lanes) {
  const Int row = thread_number() / lanes;
  const Int first = row * n + threadIdx.x % lanes;
  const Int end = row < rows ? (row + 1) * n : 0;

  Partial<C> top;
  for (Int i = first; i < end; i += lanes) top = merge(ReduceOp::Max, top, {in.load<C>(i), 0});
  top = merge_team(ReduceOp::Max, top, lanes, 1);

  Partial<C> total{0, 0};
  for (Int i = first; i < end; i += lanes) total.value += std::exp(in.load<C>(i) - top.value);
  total = merge_team(ReduceOp::Sum, total, lanes, 1);

  const C log_total = std::log(total.value);
  for (Int i = first; i < end; i += lanes) {
    const C shifted = in.load<C>(i) - top.value;
    out.store(i, log ? shifted - log_total : std::exp(shifted) / total.value);
  }
}

}  // namespace

void Card::reduce(ReduceOp op, const View& in, const View& out) {
  with_computed_type(
      in.dtype, [&]<class C>(C) { reduce_in_passes<C>(*this, op, in, nullptr, out, nullptr); });
}

void Card::arg_reduce(ReduceOp op, const View& in, const View& out) {
  with_computed_type(in.dtype, [&]<class C>(C) {
    reduce_in_passes<C>(*this, op, in, nullptr, {}, out.as<Int>());
  });
}

void Card::softmax(bool log, const View& in, const View& out) {
  const int lanes = lanes_for(in.shape[1] / 4, block_threads);
  with_computed_floating_type(in.dtype, [&]<class C>(C) {
    launch(*this, softmax_kernel<C>, team_grid<C>(in.shape[0] * lanes), log, in, out, in.shape[0],
           in.shape[1], lanes);
  });
}

}  // namespace sievegrad::detail::gpu
