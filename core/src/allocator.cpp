#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/core/memory.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>

namespace sievegrad::detail {
namespace {

constexpr std::int64_t alignment = 64;
constexpr std::int64_t page = 4096;
constexpr std::int64_t huge_page = 2 << 20;
/// Below this, malloc reuses memory well by itself. Above, it returns pages to the system, and
/// faulting them in again costs more than most kernels.
constexpr std::int64_t smallest_cached = 32 << 10;
constexpr std::int64_t cache_allowance = 32 << 20;

std::int64_t round_up(std::int64_t n, std::int64_t step) { return (n + step - 1) / step * step; }

/// Eight classes per doubling: a block wastes at most an eighth, and close sizes share blocks.
std::int64_t size_class(std::int64_t bytes) {
  const auto step = std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8;
  return round_up(bytes, std::max(static_cast<std::int64_t>(step), page));
}

std::int64_t machine_memory() {
  static constinit Once<const std::int64_t> bytes;
  return bytes.get([] {
    struct sysinfo info {};
    sysinfo(&info);
    return new auto(static_cast<std::int64_t>((info.totalram + info.totalswap) * info.mem_unit));
  });
}

void* map_pages(std::int64_t bytes) {
  const std::int64_t slack = bytes >= huge_page ? huge_page : 0;
  void* mapped =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  // Huge pages need an aligned range, so trim the slack from both ends.
  const auto address = reinterpret_cast<std::intptr_t>(mapped);
  const std::int64_t head = round_up(address, huge_page) - address;
  char* data = static_cast<char*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(data + bytes, slack - head);
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

/// glibc's aligned_alloc bypasses its per-thread cache, so small blocks are aligned by hand and
/// keep their distance from malloc's pointer in the byte before them.
void* allocate_small(std::int64_t bytes) {
  auto* start = static_cast<unsigned char*>(std::malloc(bytes + alignment));
  if (start == nullptr) return nullptr;
  const std::int64_t skip = alignment - reinterpret_cast<std::intptr_t>(start) % alignment;
  start[skip - 1] = static_cast<unsigned char>(skip);
  ASAN_POISON_MEMORY_REGION(start + skip + bytes, alignment - skip);
  return start + skip;
}

void free_small(void* data) {
  auto* bytes = static_cast<unsigned char*>(data);
  std::free(bytes - bytes[-1]);
}

/// Freed blocks, reused by size class. Blocks in use and cached together stay within a quarter
/// above the peak in use, plus an allowance; the blocks that have waited longest go first.
class BlockCache {
 public:
  static BlockCache& instance() {
    // Never destroyed: tensors with static storage may be freed after it would be.
    static constinit Once<BlockCache> cache;
    return cache.get([] { return new BlockCache; });
  }

  /// A fork waits for the lock, so that the child finds the lists whole.
  static int watch_for_fork() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    return pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  void* take(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    void* data = reuse(bytes);
    if (data == nullptr) {
      const std::int64_t peak = std::max(peak_, in_use_ + bytes);
      shrink_to(peak + peak / 4 + cache_allowance - in_use_ - bytes);
      data = map_pages(bytes);
    }
    if (data == nullptr) {
      shrink_to(0);
      data = map_pages(bytes);
    }
    if (data != nullptr) in_use_ += bytes;
    peak_ = std::max(peak_, in_use_);
    return data;
  }

  void give(void* data, std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    by_size_.emplace(bytes, by_age_.insert(by_age_.end(), {data, bytes}));
    in_use_ -= bytes;
    cached_ += bytes;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
    peak_ = in_use_;
  }

  std::int64_t cached() {
    const std::lock_guard lock(mutex_);
    return cached_;
  }

 private:
  struct Block {
    void* data;
    std::int64_t bytes;
  };
  using SizeIndex = std::multimap<std::int64_t, std::list<Block>::iterator>;

  Block remove(SizeIndex::iterator entry) {
    const Block block = *entry->second;
    by_age_.erase(entry->second);
    by_size_.erase(entry);
    cached_ -= block.bytes;
    return block;
  }

  /// The newest block of the class, which is the likeliest to be in the processor's cache.
  void* reuse(std::int64_t bytes) {
    const auto [first, last] = by_size_.equal_range(bytes);
    return first == last ? nullptr : remove(std::prev(last)).data;
  }

  void shrink_to(std::int64_t limit) {
    while (cached_ > limit) {
      const Block block = remove(by_size_.lower_bound(by_age_.front().bytes));
      ASAN_UNPOISON_MEMORY_REGION(block.data, block.bytes);
      munmap(block.data, block.bytes);
    }
  }

  std::mutex mutex_;
  std::list<Block> by_age_;
  SizeIndex by_size_;
  std::int64_t in_use_ = 0;
  std::int64_t peak_ = 0;
  std::int64_t cached_ = 0;
};

[[maybe_unused]] const int cache_watch = BlockCache::watch_for_fork();

std::atomic<std::int64_t> allocated_bytes;
std::atomic<std::int64_t> peak_bytes;

void* allocate_large(std::int64_t bytes) {
  // With overcommit, mapping more than the machine has succeeds, and touching it kills us.
  if (bytes > machine_memory() - allocated_bytes) return nullptr;
  const std::int64_t rounded = size_class(bytes);
  void* data = BlockCache::instance().take(rounded);
  if (data != nullptr) {
    ASAN_POISON_MEMORY_REGION(data, rounded);
    ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  }
  return data;
}

}  // namespace

void check_result_fits(std::int64_t entries, std::int64_t bytes_per_entry, Device device) {
  if (!device.is_meta() && entries > (machine_memory() - allocated_bytes) / bytes_per_entry) {
    fail<OutOfMemoryError>(
        "the result takes at least {} entries, too many for {} GB of memory. Work on a part of the "
        "operands at a time.",
        entries, machine_memory() / 1'000'000'000);
  }
}

void* host_allocate(std::int64_t bytes) {
  if (bytes == 0) return nullptr;
  void* data = bytes < smallest_cached ? allocate_small(bytes) : allocate_large(bytes);
  if (data == nullptr) {
    fail<OutOfMemoryError>(
        "cannot allocate {} bytes on the cpu, with {} in use. Use a smaller size or batch.", bytes,
        allocated_bytes.load());
  }
  const std::int64_t now = allocated_bytes.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  std::int64_t peak = peak_bytes.load(std::memory_order_relaxed);
  while (now > peak && !peak_bytes.compare_exchange_weak(peak, now)) {
  }
  return data;
}

void host_free(void* data, std::int64_t bytes) noexcept {
  if (data == nullptr) return;
  allocated_bytes.fetch_sub(bytes, std::memory_order_relaxed);
  if (bytes < smallest_cached) return free_small(data);
  ASAN_POISON_MEMORY_REGION(data, bytes);
  BlockCache::instance().give(data, size_class(bytes));
}

}  // namespace sievegrad::detail

namespace sievegrad {

MemoryStats memory_stats() {
  return {.allocated = detail::allocated_bytes,
          .peak = detail::peak_bytes,
          .cached = detail::BlockCache::instance().cached()};
}

void reset_peak_memory_stats() { detail::peak_bytes = detail::allocated_bytes.load(); }

void empty_cache() { detail::BlockCache::instance().clear(); }

}  // namespace sievegrad
