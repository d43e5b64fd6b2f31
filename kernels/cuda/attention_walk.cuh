#pragma once

// How a block of threads goes through attention's scores. It owns a tile of queries, or of keys,
// and meets the others in groups of 16, leaving out the groups that the mask excludes whole.

#include <sievegrad/kernels/detail/random_math.h>

#include "attention_tiles.cuh"
#include "vectors.cuh"

namespace sievegrad::detail::gpu {

/// The queries or the keys of each item, which is one head of one sequence.
struct ItemRows {
  ItemRows() = default;
  ItemRows(const View& view, const PackedSequences& packed, Int heads_of_q)
      : offsets(packed.offsets),
        all_rows(view.shape[2]),
        heads(static_cast<int>(heads_of_q)),
        longest(static_cast<int>(offsets != nullptr ? packed.longest : all_rows)) {}

  __device__ int length(int item) const {
    if (offsets == nullptr) return longest;
    return static_cast<int>(offsets[item / heads + 1] - offsets[item / heads]);
  }
  /// Where the item starts in a contiguous [batch, heads, length].
  __device__ Int first_row(int item) const {
    return offsets == nullptr ? item * all_rows : item % heads * all_rows + offsets[item / heads];
  }

  const Int* offsets = nullptr;
  Int all_rows = 0;
  int heads = 1, longest = 0;
};

/// [batch, heads, length, width], whose rows are contiguous.
template <class T>
struct Heads : ItemRows {
  Heads() = default;
  Heads(const View& view, const PackedSequences& packed, Int heads_of_q)
      : ItemRows(view, packed, heads_of_q),
        data(view.as<T>()),
        strides{view.strides[0], view.strides[1], view.strides[2]},
        sharers(static_cast<int>(heads_of_q / view.shape[1])),
        width(static_cast<int>(view.shape[3])) {}

  __device__ T* matrix(int item) const {
    const int sequence = item / heads;
    return data + (offsets == nullptr ? sequence * strides[0] : offsets[sequence] * strides[2]) +
           item % heads / sharers * strides[1];
  }

  T* data = nullptr;
  Int strides[3] = {};
  int sharers = 1;  ///< How many heads of q use each of these.
  int width = 0;
};

/// The mask as one side sees it: by queries, or by keys.
struct TileMask {
  bool is_causal;
  /// The mask's blocks for each line of them, if it has blocks.
  Elements offsets, indices, sources;
  const bool* flags;
  int height, width;  ///< Of a block, or 0.
  const bool* key_flags;
};

template <bool ByKeys>
class Walk {
 public:
  /// The block has a warp for each group that it owns.
  __device__ Walk(const TileMask& mask, const ItemRows& queries, const ItemRows& keys)
      : mask_(mask), queries_(queries), keys_(keys) {
    const ItemRows& own = ByKeys ? keys : queries;
    const int rows = blockDim.x / warp_size * group_rows;
    const int tiles = (own.longest + rows - 1) / rows;
    item = blockIdx.x / tiles;
    own_length = own.length(item);
    other_length = (ByKeys ? queries : keys).length(item);
    // Under a causal mask the last queries have the most work, so they start first.
    tile_start = (ByKeys ? blockIdx.x % tiles : tiles - 1 - blockIdx.x % tiles) * rows;
    own_start = tile_start + threadIdx.x / warp_size * group_rows;
    end = tile_start < own_length ? (other_length + group_rows - 1) / group_rows : 0;
    if (has_blocks()) {
      const int line = tile_start / (ByKeys ? mask.width : mask.height);
      first_block_ = mask.offsets.index(line);
      end = static_cast<int>(mask.offsets.index(line + 1) - first_block_) * groups_per_block();
    } else if (mask.is_causal && ByKeys) {
      begin = tile_start / group_rows;
    } else if (mask.is_causal) {
      end = lesser(end, (tile_start + rows) / group_rows);
    }
  }

  __device__ bool is_masked() const {
    return mask_.is_causal || has_blocks() || mask_.key_flags != nullptr;
  }

  /// The first of the other rows in a group.
  __device__ int start_of(int group) const {
    if (!has_blocks()) return group * group_rows;
    const int per_block = groups_per_block();
    const auto block = static_cast<int>(mask_.indices.index(first_block_ + group / per_block));
    return (block * per_block + group % per_block) * group_rows;
  }

  __device__ int query_of(int start, int n, int i) const {
    return ByKeys ? start + column_of_item(n, i) : own_start + row_of_item(i);
  }
  __device__ int key_of(int start, int n, int i) const {
    return ByKeys ? own_start + row_of_item(i) : start + column_of_item(n, i);
  }

  /// Bit 4 n + i says whether this lane's item counts, in the group that begins at `start`.
  __device__ unsigned allowed(int group, int start) const {
    const bool* flags = nullptr;
    if (has_blocks()) {
      const Int k = first_block_ + group / groups_per_block();
      const int row = (ByKeys ? start : own_start) % mask_.height;
      const int column = (ByKeys ? own_start : start) % mask_.width;
      flags = mask_.flags +
              ((ByKeys ? mask_.sources.index(k) : k) * mask_.height + row) * mask_.width + column;
    } else if (own_start + group_rows <= own_length && start + group_rows <= other_length &&
               mask_.key_flags == nullptr &&
               (!mask_.is_causal || (ByKeys ? start > own_start : start < own_start))) {
      return 0xff;
    }
    unsigned bits = 0;
#pragma unroll
    for (int item = 0; item < 8; ++item) {
      const int query = query_of(start, item / 4, item % 4);
      const int key = key_of(start, item / 4, item % 4);
      const bool counts =
          flags != nullptr
              ? flags[query % group_rows * mask_.width + key % group_rows]
              : query < queries() && key < keys() && (!mask_.is_causal || key <= query);
      bits |= counts && is_seen(key) ? 1U << item : 0;
    }
    return bits;
  }

  /// The same bits, for the weights that dropout keeps.
  __device__ unsigned kept(int start, RandomKey key, float p) const {
    if (p == 0) return 0xff;
    unsigned bits = 0;
#pragma unroll 1
    for (int pair = 0; pair < 2; ++pair) {
      float draws[4];
      math::random_block(
          Distribution::Uniform, key,
          math::attention_draw_block(item, query_of(start, 0, pair), key_of(start, 0, pair),
                                     queries_.longest, keys_.longest),
          draws);
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const int own_half = ByKeys ? word % 2 : word / 2;
        const int other_half = ByKeys ? word / 2 : word % 2;
        bits |= draws[word] >= p ? 1U << (4 * other_half + 2 * own_half + pair) : 0;
      }
    }
    return bits;
  }

  int item, tile_start, own_start, own_length, other_length;
  int begin = 0;
  int end;

 private:
  __device__ bool has_blocks() const { return mask_.height != 0; }
  __device__ int groups_per_block() const {
    return (ByKeys ? mask_.height : mask_.width) / group_rows;
  }
  __device__ int queries() const { return ByKeys ? other_length : own_length; }
  __device__ int keys() const { return ByKeys ? own_length : other_length; }
  __device__ bool is_seen(int key) const {
    return mask_.key_flags == nullptr || mask_.key_flags[item / keys_.heads * keys_.all_rows + key];
  }

  const TileMask& mask_;
  const ItemRows& queries_;
  const ItemRows& keys_;
  Int first_block_ = 0;
};

/// Copies `rows` rows from `start` on into shared memory, with zeros for those past the end. The
/// rows of `from` are whole, aligned vectors. Returns whether this thread met only finite numbers.
template <class Tile, class T>
__device__ __forceinline__ bool stage_rows(const Heads<T>& from, int item, int start, int rows,
                                           T* to) {
  constexpr int size = Vector<T>::size;
  constexpr int vectors = Tile::pitch / size - 1;
  const T* matrix = from.matrix(item);
  const int length = from.length(item);
  std::uint32_t not_finite = 0;
  for (int i = threadIdx.x; i < rows * vectors; i += blockDim.x) {
    const int row = i / vectors;
    const int column = i % vectors * size;
    Vector<std::uint32_t> words{};
    if (start + row < length && column < from.width) {
      words = *reinterpret_cast<const Vector<std::uint32_t>*>(
          matrix + (start + row) * from.strides[2] + column);
    }
    *reinterpret_cast<Vector<std::uint32_t>*>(to + row * Tile::pitch + column) = words;
    if constexpr (Tile::on_tensor_cores) {
      // Adding 1 to an exponent that is all ones carries into the sign's bit.
      constexpr std::uint32_t exponents = std::is_same_v<T, __half> ? 0x7c007c00 : 0x7f807f80;
      constexpr std::uint32_t ones = std::is_same_v<T, __half> ? 0x04000400 : 0x00800080;
      for (const std::uint32_t word : words.items) not_finite |= (word & exponents) + ones;
    }
  }
  return (not_finite & 0x80008000) == 0;
}

/// Stages the next groups of two matrices side by side, between barriers. Returns whether the
/// excluded weights, which are zeros, may be multiplied with them.
template <class Tile, class T, bool ByKeys>
__device__ __forceinline__ bool stage_others(const Walk<ByKeys>& walk, int first, const Heads<T>& a,
                                             const Heads<T>& b, T* to) {
  __syncthreads();
  bool is_finite = true;
#pragma unroll 1
  for (int g = 0; g < Tile::other_groups && first + g < walk.end; ++g) {
    const int start = walk.start_of(first + g);
    T* pair = to + 2 * g * Tile::group_elements;
    is_finite &= stage_rows<Tile>(a, walk.item, start, group_rows, pair);
    is_finite &= stage_rows<Tile>(b, walk.item, start, group_rows, pair + Tile::group_elements);
  }
  return __syncthreads_or(walk.is_masked() && !is_finite) == 0;
}

/// Writes a warp's sums, times a factor for each of a lane's two rows.
template <class T, class C, int Parts>
__device__ __forceinline__ void write_sums(const C (&sums)[Parts][4], const C (&factors)[2],
                                           const Heads<T>& to, int item, int start) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = start + row_of_item(2 * half);
    if (row >= to.length(item)) continue;
    T* line = to.matrix(item) + row * to.strides[2];
#pragma unroll
    for (int n = 0; n < Parts; ++n) {
      const int column = column_of_item(n, 0);
      const C pair[2]{sums[n][2 * half] * factors[half], sums[n][2 * half + 1] * factors[half]};
      if (column < to.width) store_items(pair, line + column, to.width - column);
    }
  }
}

}  // namespace sievegrad::detail::gpu
