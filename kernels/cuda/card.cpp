#include "card.h"

namespace sievegrad::detail::gpu {
namespace {

/// The runtime also keeps a failed call's status, which CUB would take for its own.
void forget_failure() { static_cast<void>(cudaGetLastError()); }

std::string mebibytes(Int bytes) { return std::to_string(bytes >> 20) + " MiB"; }

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  forget_failure();
  const std::string message =
      std::string("CUDA failed while ") + action + ": " + cudaGetErrorString(status) + ".";
  if (status == cudaErrorMemoryAllocation) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

Card::Turn::Turn(Card& card) : card_(card), lock_(card.mutex_) {
  check(cudaGetDevice(&previous_card_), "asking for the current card");
  check(cudaSetDevice(card.index_), "selecting the card");
}

Card::Turn::~Turn() {
  if (previous_card_ != card_.index_ && cudaSetDevice(previous_card_) != cudaSuccess) {
    forget_failure();
  }
}

Card::Card(int index, const std::atomic<bool>& allow_tf32)
    : index_(index), allow_tf32_(allow_tf32) {
  const Turn turn(*this);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "reading the card's properties");
  if (properties.major < 8) {
    throw DeviceError("cuda:" + std::to_string(index) + " (" + properties.name +
                      ") is too old: sievegrad needs compute capability 8.0 or later.");
  }
  name_ = properties.name;
  limits_ = {.multiprocessors = properties.multiProcessorCount,
             .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
             .memory_bytes = static_cast<Int>(properties.totalGlobalMem)};

  // A pool of our own, so that keeping freed memory changes nothing for the host program.
  cudaMemPoolProps pool{};
  pool.allocType = cudaMemAllocationTypePinned;
  pool.location.type = cudaMemLocationTypeDevice;
  pool.location.id = index;
  check(cudaMemPoolCreate(&pool_, &pool), "creating the memory pool");
  std::uint64_t keep_all = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all),
        "setting up the memory pool");
  check(cudaEventCreateWithFlags(&handover_, cudaEventDisableTiming), "creating an event");
}

void Card::synchronize() {
  const Turn turn(*this);
  check(cudaStreamSynchronize(stream_), "running queued work");
}

void* Card::stream() { return Turn(*this).stream(); }

void Card::set_stream(void* stream) {
  const Turn turn(*this);
  auto* next = static_cast<cudaStream_t>(stream);
  if (next == cudaStreamPerThread) {
    throw ValueError("all threads share a card's stream, so it cannot be cudaStreamPerThread.");
  }
  check(cudaEventRecord(handover_, stream_), "leaving the current stream");
  check(cudaStreamWaitEvent(next, handover_, 0), "entering the new stream");
  stream_ = next;
}

void* Card::allocate(Int bytes) {
  if (bytes == 0) return nullptr;
  const Turn turn(*this);
  void* data = nullptr;
  cudaError_t status = cudaErrorMemoryAllocation;
  if (bytes <= limits_.memory_bytes - allocated_) {
    status = cudaMallocFromPoolAsync(&data, bytes, pool_, stream_);
    if (status == cudaErrorMemoryAllocation) {
      forget_failure();
      trim_pool(turn);
      status = cudaMallocFromPoolAsync(&data, bytes, pool_, stream_);
    }
  }
  if (status == cudaErrorMemoryAllocation) {
    forget_failure();
    throw OutOfMemoryError("cuda:" + std::to_string(index_) + " has no room for " +
                           std::to_string(bytes) + " bytes: this process uses " +
                           mebibytes(allocated_) + " of its " + mebibytes(limits_.memory_bytes) +
                           ". Free some tensors, or use smaller ones.");
  }
  check(status, "allocating memory");
  allocated_ += bytes;
  peak_ = std::max(peak_, allocated_);
  return data;
}

void Card::release(void* data, Int bytes) noexcept {
  if (data == nullptr) return;
  try {
    const Turn turn(*this);
    allocated_ -= bytes;
    check(cudaFreeAsync(data, stream_), "releasing memory");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Either the runtime has shut down at exit, or the card has failed and the next call says so.
  }
}

void Card::upload(const void* host, void* device, Int bytes) {
  const Turn turn(*this);
  check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_),
        "copying to the card");
  // Ordinary memory has been staged by now, but memory that the host pinned is read later.
  cudaPointerAttributes source{};
  check(cudaPointerGetAttributes(&source, host), "copying to the card");
  if (source.type != cudaMemoryTypeUnregistered) {
    check(cudaStreamSynchronize(stream_), "running queued work");
  }
}

void Card::download(const void* device, void* host, Int bytes) {
  const Turn turn(*this);
  check(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream_),
        "copying from the card");
  check(cudaStreamSynchronize(stream_), "running queued work");
  downloaded_ += bytes;
}

Int Card::downloaded_bytes() {
  const std::lock_guard lock(mutex_);
  return downloaded_;
}

MemoryStats Card::memory_stats() {
  const Turn turn(*this);
  std::uint64_t reserved = 0;
  check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &reserved),
        "reading the memory pool's size");
  return {.allocated = allocated_,
          .peak = peak_,
          .cached = std::max<Int>(static_cast<Int>(reserved) - allocated_, 0)};
}

void Card::reset_peak() {
  const std::lock_guard lock(mutex_);
  peak_ = allocated_;
}

void Card::empty_cache() { trim_pool(Turn(*this)); }

void Card::trim_pool(const Turn& turn) {
  check(cudaStreamSynchronize(turn.stream()), "running queued work");
  check(cudaMemPoolTrimTo(pool_, 0), "emptying the memory pool");
}

}  // namespace sievegrad::detail::gpu
