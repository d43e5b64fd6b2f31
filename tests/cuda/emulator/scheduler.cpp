#include <simt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "worker.h"

namespace simt {
namespace {

constexpr int warp_size = 32;

enum class State { Ready, AtCollective, AtBarrier, Done };

struct Copy {
  void* target;
  const void* source;
  std::size_t bytes;
  std::size_t group;
};

struct Lane {
  State state = State::Ready;
  Worker* worker = nullptr;  ///< Only while the lane waits.
  std::vector<Copy> copies{};
  std::size_t closed_groups = 0;
};

struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Order order_from_environment() {
  const char* text = std::getenv("SIEVEGRAD_LANE_ORDER");
  const std::string name = text == nullptr ? "forward" : text;
  if (name == "forward") return Order::Forward;
  if (name == "reversed") return Order::Reversed;
  if (name == "shuffled") return Order::Shuffled;
  throw std::invalid_argument("SIEVEGRAD_LANE_ORDER must be forward, reversed or shuffled.");
}

class Scheduler {
 public:
  static Scheduler& instance() {
    static auto* const only = new Scheduler;  // Fibers in mid-kernel cannot be unwound.
    return *only;
  }

  std::string run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
    const std::lock_guard lock(mutex_);
    thread_ = &thread;
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    // Exactly as large as asked, so that AddressSanitizer sees an overrun.
    std::vector<unsigned char> shared(config.dynamicSmemBytes);
    dynamic_shared_memory = shared.data();
    try {
      for (const int block : ordered(gridDim.x * gridDim.y)) {
        blockIdx = {block % gridDim.x, block / gridDim.x, 0};
        if (!shared.empty()) std::memset(shared.data(), junk, shared.size());
        run_block();
      }
    } catch (const Fault& fault) {
      return std::string(fault.what()) + " in block " + std::to_string(blockIdx.x);
    }
    return {};
  }

  Lane& lane() { return lanes_[threadIdx.x]; }

  void wait(State state) {
    lane().state = state;
    lane().worker = running_;
    running_->suspend();
  }

  const std::uint64_t* exchange(unsigned mask, std::uint64_t value) {
    if (mask != 0xffffffffU) reported = "only full masks are emulated";
    offered_[threadIdx.x % warp_size] = value;
    wait(State::AtCollective);
    return exchanged_.data();
  }

  Order order = order_from_environment();
  const char* reported = nullptr;  ///< A fiber cannot throw.

 private:
  std::vector<int> ordered(unsigned count) {
    std::vector<int> items(count);
    std::iota(items.begin(), items.end(), 0);
    if (order == Order::Reversed) std::reverse(items.begin(), items.end());
    if (order == Order::Shuffled) std::shuffle(items.begin(), items.end(), random_);
    return items;
  }

  void run_block() {
    lanes_.assign(blockDim.x, {});
    lane_order_ = ordered(warp_size);
    for (unsigned waiting = 1; waiting != 0;) {
      waiting = 0;
      for (const int warp : ordered(blockDim.x / warp_size)) {
        if (run_warp(warp * warp_size) == State::AtBarrier) waiting += warp_size;
      }
      if (waiting != 0 && waiting != blockDim.x) throw Fault("a barrier lost a warp");
    }
  }

  /// Runs to the warp's next barrier or its end, and says which.
  State run_warp(int first_thread) {
    Lane* const warp = &lanes_[first_thread];
    first_thread_ = first_thread;
    for (;;) {
      for (turn_ = 0; turn_ < warp_size; ++turn_) {
        threadIdx = {static_cast<unsigned>(first_thread + lane_order_[turn_]), 0, 0};
        running_ = lane().state == State::Ready ? idle_worker() : lane().worker;
        running_->resume();
      }
      const State state = warp->state;
      if (std::any_of(warp, warp + warp_size, [&](const Lane& l) { return l.state != state; })) {
        throw Fault("a collective or a barrier lost a lane");
      }
      if (const char* what = std::exchange(reported, nullptr)) throw Fault(what);
      if (state != State::AtCollective) return state;
      exchanged_ = offered_;
    }
  }

  Worker* idle_worker() {
    if (idle_.empty()) return &workers_.emplace_back([](Worker& self) { instance().work(self); });
    Worker* worker = idle_.back();
    idle_.pop_back();
    return worker;
  }

  /// Goes straight on to the next lane if that has not started, so most kernels seldom switch.
  void work(Worker& self) {
    for (;;) {
      (*thread_)();
      lane().state = State::Done;
      if (turn_ + 1 == warp_size) break;
      const unsigned next = first_thread_ + lane_order_[turn_ + 1];
      if (lanes_[next].state != State::Ready) break;
      ++turn_;
      threadIdx.x = next;
    }
    idle_.push_back(&self);
  }

  std::mutex mutex_;
  std::minstd_rand random_{1};
  std::deque<Worker> workers_;
  std::vector<Worker*> idle_;
  Worker* running_ = nullptr;

  const std::function<void()>* thread_ = nullptr;
  std::vector<Lane> lanes_;
  std::vector<int> lane_order_;
  int first_thread_ = 0;
  int turn_ = 0;
  std::array<std::uint64_t, warp_size> offered_{};
  std::array<std::uint64_t, warp_size> exchanged_{};
};

}  // namespace

void set_order(Order order) { Scheduler::instance().order = order; }

std::string run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  return Scheduler::instance().run_grid(config, thread);
}

void block_barrier() { Scheduler::instance().wait(State::AtBarrier); }

const std::uint64_t* exchange(unsigned mask, std::uint64_t value) {
  return Scheduler::instance().exchange(mask, value);
}

void start_copy(void* target, const void* source, std::size_t bytes) {
  if ((reinterpret_cast<std::uintptr_t>(target) | reinterpret_cast<std::uintptr_t>(source)) %
          bytes !=
      0) {
    return report_fault("a copy is not aligned");
  }
  std::memset(target, junk, bytes);
  Lane& lane = Scheduler::instance().lane();
  lane.copies.push_back({target, source, bytes, lane.closed_groups});
}

void close_copy_group() { ++Scheduler::instance().lane().closed_groups; }

void finish_copies(std::size_t groups_left) {
  Lane& lane = Scheduler::instance().lane();
  auto copy = lane.copies.begin();
  for (; copy != lane.copies.end() && copy->group + groups_left < lane.closed_groups; ++copy) {
    std::memcpy(copy->target, copy->source, copy->bytes);
  }
  lane.copies.erase(lane.copies.begin(), copy);
}

void report_fault(const char* what) { Scheduler::instance().reported = what; }

}  // namespace simt
