// Kernels that move elements without looking at them, as words of the same size or wider.

#include "moves.h"

#include <sievegrad/kernels/detail/loop_nest.h>

#include "elements.cuh"

namespace sievegrad::detail::gpu {
namespace {

/// Calls `body` with the widest word, up to 16 bytes, whose size divides `bytes`.
template <class Body>
void with_word(std::uintptr_t bytes, const Body& body) {
  if (bytes % 16 == 0) return body(Vector<std::uint32_t>{});
  if (bytes % 8 == 0) return body(std::uint64_t{});
  if (bytes % 4 == 0) return body(std::uint32_t{});
  if (bytes % 2 == 0) return body(std::uint16_t{});
  body(std::uint8_t{});
}

constexpr int tile = warp_size;

/// out[r][c] = in[c][r], through shared memory so that reads and writes both run along rows.
template <class Word>
__global__ void transpose_kernel(const Word* in, Int in_stride, Word* out, Int out_stride, Int rows,
                                 Int columns) {
  constexpr int warps = block_threads / tile;
  auto* staged = shared_memory<Word[tile + 1]>();  // The extra column spreads a column over banks.
  const int lane = threadIdx.x % tile;
  const int warp = threadIdx.x / tile;
  const Int tiles_across = ceil_div(columns, tile);
  const Int row = blockIdx.x / tiles_across * tile;
  const Int column = blockIdx.x % tiles_across * tile;
  for (int pass = 0; pass < tile / warps; ++pass) {
    const int c = pass * warps + warp;
    if (row + lane < rows && column + c < columns) {
      staged[c][lane] = in[(column + c) * in_stride + row + lane];
    }
  }
  __syncthreads();
  for (int pass = 0; pass < tile / warps; ++pass) {
    const int r = pass * warps + warp;
    if (row + r < rows && column + lane < columns) {
      out[(row + r) * out_stride + column + lane] = staged[lane][r];
    }
  }
}

/// A gather or a scatter between a `listed` array, whose middle dimension runs along the index, and
/// an `indexed` one.
struct Move {
  Elements index;
  Int listed_count;
  Int indexed_count;
  Int inner;  ///< In words.
  Int words;  ///< In the listed array.
  bool gathers;
};

template <class Word>
__global__ void move_kernel(Move move, Word* listed, Word* indexed) {
  const Int word = thread_number();
  if (word >= move.words) return;
  const Int slice = word / move.inner;
  const Int outer = slice / move.listed_count;
  const Int position = move.index.index(slice - outer * move.listed_count);
  const Int other = (outer * move.indexed_count + position - slice) * move.inner + word;
  if (move.gathers) {
    listed[word] = position < 0 ? Word{} : indexed[other];
  } else if (position >= 0) {
    indexed[other] = listed[word];
  }
}

void move_slices(Gpu& gpu, const View& listed, const View& index, const View& indexed,
                 bool gathers) {
  const Int slice_bytes = listed.shape[2] * element_size(listed.dtype);
  const std::uintptr_t alignment = slice_bytes | reinterpret_cast<std::uintptr_t>(listed.data) |
                                   reinterpret_cast<std::uintptr_t>(indexed.data);
  with_word(alignment, [&]<class Word>(Word) {
    const Int inner = slice_bytes / Int{sizeof(Word)};
    const Int words = listed.shape[0] * listed.shape[1] * inner;
    launch(gpu, move_kernel<Word>, threads_for(words),
           Move{index, listed.shape[1], indexed.shape[1], inner, words, gathers}, listed.as<Word>(),
           indexed.as<Word>());
  });
}

}  // namespace

bool copy_without_converting(Gpu& gpu, const View& in, const View& out) {
  const LoopNest<2> nest({&out, &in});
  const Shape& out_strides = nest.strides[0];
  const Shape& in_strides = nest.strides[1];
  if (in.dtype != out.dtype || out_strides.back() != 1 || in_strides[0] != 1) return false;
  if (nest.sizes.size() == 1) {
    if (in.data == out.data) return true;
    const Gpu::StreamLock lock(gpu);
    check(cudaMemcpyAsync(out.data, in.data, out.numel() * element_size(out.dtype),
                          cudaMemcpyDeviceToDevice, lock.stream()),
          "copying on the GPU");
    return true;
  }
  const Int rows = nest.sizes[0];
  const Int columns = nest.sizes[1];
  if (nest.sizes.size() > 2 || std::min(rows, columns) < tile / 4) return false;
  with_word(element_size(in.dtype), [&]<class Word>(Word) {
    const Grid grid{.blocks = ceil_div(rows, tile) * ceil_div(columns, tile),
                    .shared_bytes = sizeof(Word[tile][tile + 1])};
    launch(gpu, transpose_kernel<Word>, grid, in.as<Word>(), in_strides[1], out.as<Word>(),
           out_strides[0], rows, columns);
  });
  return true;
}

void Gpu::gather(const View& in, const View& index, const View& out) {
  move_slices(*this, out, index, in, true);
}

void Gpu::scatter(const View& in, const View& index, const View& out) {
  move_slices(*this, in, index, out, false);
}

}  // namespace sievegrad::detail::gpu
