#include "key_tiles.h"

#include <sievegrad/kernels/detail/random_math.h>

#include <cstring>

#include "../reference/entries.h"
#include "parallel.h"

namespace sievegrad::detail::tuned {
namespace {

bool has_block_mask(const AttentionTiles& job) { return job.blocks.offsets != nullptr; }

Int length_of(const PackedSequences& packed, const View& array, Int sequence) {
  if (packed.offsets == nullptr) return array.shape[2];
  return packed.offsets[sequence + 1] - packed.offsets[sequence];
}

}  // namespace

Int query_tiles_in(const AttentionTiles& job) {
  if (!has_block_mask(job)) return ceil_div(job.most_queries(), queries_per_tile);
  return job.blocks.rows * ceil_div(job.flags.shape[1], queries_per_tile);
}

QueryTile query_tile(const AttentionTiles& job, Int item, Int number) {
  const Int heads = job.q.shape[1];
  Int first = number * queries_per_tile;
  Int end = length_of(job.queries, job.q, item / heads);
  if (has_block_mask(job)) {
    const Int height = job.flags.shape[1];
    const Int per_block = ceil_div(height, queries_per_tile);
    first = number / per_block * height + number % per_block * queries_per_tile;
    end = (number / per_block + 1) * height;
  }
  return {item / heads, item % heads, first, std::clamp<Int>(end - first, 0, queries_per_tile)};
}

void KeyTile::walk(Int group, Int groups, const std::function<void()>& visit) {
  if (has_block_mask(job_)) {
    take_blocks(group, groups, visit);
  } else {
    Int end = length_of(job_.keys, job_.k, queries_.sequence);
    if (job_.is_causal) end = std::min(end, queries_.first + queries_.count);
    for (Int begin = group * keys_per_tile; begin < end; begin += groups * keys_per_tile) {
      take(begin, std::min(begin + keys_per_tile, end), nullptr, visit);
    }
  }
  flush(visit);
}

void KeyTile::take_blocks(Int group, Int groups, const std::function<void()>& visit) {
  const Int height = job_.flags.shape[1];
  const Int width = job_.flags.shape[2];
  for_each_in_row(job_.blocks, queries_.first / height, [&](Int block, Int column) {
    if (column % groups != group) return;
    const bool* flags = job_.flags.as<bool>() + (block * height + queries_.first % height) * width;
    const auto holds = [&](int flag) {
      return std::memchr(flags, flag, queries_.count * width) != nullptr;
    };
    if (holds(1)) take(column * width, (column + 1) * width, holds(0) ? flags : nullptr, visit);
  });
}

void KeyTile::take(Int begin, Int end, const bool* flags, const std::function<void()>& visit) {
  const bool* seen =
      job_.key_flags == nullptr ? nullptr : job_.key_flags + queries_.sequence * job_.k.shape[2];
  for (Int first = begin; first < end;) {
    if (seen != nullptr && !seen[first]) {
      ++first;
      continue;
    }
    Int last = std::min(end, first + keys_per_tile - count_);
    if (seen != nullptr) last = std::find(seen + first, seen + last, false) - seen;
    if (flags == nullptr && !runs_.empty() && runs_.back().flags == nullptr &&
        runs_.back().first + runs_.back().count == first) {
      runs_.back().count += last - first;
    } else {
      runs_.push_back(
          {first, last - first, count_, flags == nullptr ? nullptr : flags + (first - begin)});
    }
    count_ += last - first;
    first = last;
    if (count_ == keys_per_tile) flush(visit);
  }
}

void KeyTile::flush(const std::function<void()>& visit) {
  if (count_ > 0) visit();
  runs_.clear();
  count_ = 0;
}

bool KeyTile::has_holes() const {
  if (job_.is_causal) return runs_.back().first + runs_.back().count - 1 > queries_.first;
  return std::ranges::any_of(runs_, [](const KeyRun& run) { return run.flags != nullptr; });
}

template <class T>
void KeyTile::fill_holes(Panel matrix, T value) const {
  for (const KeyRun& run : runs_) {
    for (Int k = 0; k < run.count; ++k) {
      T* row = reinterpret_cast<T*>(matrix.row(run.row + k));
      if (job_.is_causal) std::fill_n(row, std::max<Int>(run.first + k - queries_.first, 0), value);
      for (Int i = 0; run.flags != nullptr && i < queries_.count; ++i) {
        if (!run.flags[i * job_.flags.shape[2] + k]) row[i] = value;
      }
    }
  }
}

template <class T>
void KeyTile::draw(RandomKey key, Panel matrix) const {
  const RandomLoop uniform = random_loop(float32);
  const Int item = queries_.sequence * job_.q.shape[1] + queries_.head;
  const auto p = static_cast<float>(job_.dropout.p);
  const std::array<T, 2> factors{0, static_cast<T>(math::kept_scale(job_.dropout.p))};
  // A block serves two keys and two queries, and a run may begin and end within a group of 16.
  std::array<float, 2 * (keys_per_tile + 32)> draws{};
  for (Int i = 0; i < queries_.count; ++i) {
    const Int query = queries_.first + i;
    const Int half = query / 8 % 2;
    if (half == 1 && i >= 8) continue;  // The query eight before it has drawn for both.
    const bool has_partner = half == 0 && i + 8 < queries_.count;
    for (const KeyRun& run : runs_) {
      const Int start = run.first / 16 * 16;
      uniform(key,
              math::attention_draw_block(item, query, start, job_.most_queries(), job_.most_keys()),
              round_up(run.first + run.count - start, 16) / 2, draws.data());
      for (Int k = 0; k < run.count; ++k) {
        const std::size_t at = run.first + k - start;
        const float* own = draws.data() + 4 * (at / 16 * 8 + at % 8) + at / 8 % 2;
        T* row = reinterpret_cast<T*>(matrix.row(run.row + k));
        row[i] = factors[own[2 * half] >= p];
        if (has_partner) row[i + 8] = factors[own[2] >= p];
      }
    }
  }
}

template void KeyTile::fill_holes(Panel, float) const;
template void KeyTile::fill_holes(Panel, double) const;
template void KeyTile::draw<float>(RandomKey, Panel) const;
template void KeyTile::draw<double>(RandomKey, Panel) const;

}  // namespace sievegrad::detail::tuned
