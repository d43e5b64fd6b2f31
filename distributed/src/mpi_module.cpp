#include "mpi_module.h"

#include <mpi.h>
#include <sched.h>
#include <sievegrad/distributed/communicator.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <thread>

namespace sievegrad::detail {
namespace {

using Int = std::int64_t;

/// MPI counts in int, so longer messages go in pieces.
constexpr Int largest_piece = Int{1} << 27;

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw distributed::DistributedError(std::string("MPI failed: ").append(text.data(), length));
}

int count_ranks_on_these_cores(MPI_Comm world) {
  MPI_Comm machine{};
  check(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  int count = 0;
  check(MPI_Comm_size(machine, &count));
  cpu_set_t own{};
  sched_getaffinity(0, sizeof own, &own);
  std::vector<cpu_set_t> all(count);
  check(MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, machine));
  check(MPI_Comm_free(&machine));
  const auto overlaps = [&](cpu_set_t other) {
    CPU_AND(&other, &other, &own);
    return CPU_COUNT(&other) > 0;
  };
  return std::max<int>(std::ranges::count_if(all, overlaps), 1);
}

class World final : public MpiModule {
 public:
  World() {
    int was_started = 0;
    int threading = 0;
    check(MPI_Initialized(&was_started));
    owns_mpi_ = was_started == 0;
    check(owns_mpi_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading)
                    : MPI_Query_thread(&threading));
    check(MPI_Comm_dup(MPI_COMM_WORLD, &world_));
    check(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN));
    check(MPI_Comm_rank(world_, &rank_));
    check(MPI_Comm_size(world_, &size_));
    neighbours_ = count_ranks_on_these_cores(world_);
    if (owns_mpi_) {
      check(MPI_Irecv(&collectives_of_neighbour_, 1, MPI_INT64_T, (rank_ + size_ - 1) % size_, 0,
                      world_, &farewell_));
    }
    if (threading == MPI_THREAD_MULTIPLE && size_ > 1) std::thread([this] { poll(); }).detach();
    on_exit([](int status, void* self) { static_cast<World*>(self)->leave(status); }, this);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int ranks_on_these_cores() const override { return neighbours_; }

  std::function<void()> start_sum(const void* own, void* sum, Int count, bool is_double,
                                  std::shared_ptr<void> memory) override {
    const std::lock_guard lock(mutex_);
    const auto pending = pending_.insert(pending_.end(), {{}, std::move(memory)});
    const Int number = ++collectives_;
    for (Int first = 0; first < count; first += largest_piece) {
      const Int offset = first * (is_double ? 8 : 4);
      check(MPI_Iallreduce(static_cast<const char*>(own) + offset, static_cast<char*>(sum) + offset,
                           std::min(largest_piece, count - first),
                           is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, world_,
                           &pending->requests.emplace_back()));
    }
    has_work_ = true;
    started_.notify_one();
    return [this, pending, number, is_done = std::make_shared<bool>()] {
      const std::lock_guard waiting(mutex_);
      if (std::exchange(*is_done, true)) return;
      check(pending->outcome);
      for (MPI_Request& request : pending->requests) wait_for(request, number);
      pending_.erase(pending);
    };
  }

  void broadcast(void* bytes, Int count) override {
    const std::lock_guard lock(mutex_);
    broadcast_from(0, static_cast<char*>(bytes), count);
  }

  void gather(const void* own, void* all, const std::vector<Int>& counts) override {
    const std::lock_guard lock(mutex_);
    std::vector<Int> starts{0};
    for (const Int count : counts) starts.push_back(starts.back() + count);
    if (starts.back() <= INT_MAX) {
      const std::vector<int> lengths(counts.begin(), counts.end());
      const std::vector<int> places(starts.begin(), starts.end());
      MPI_Request request{};
      check(MPI_Iallgatherv(own, lengths[rank_], MPI_BYTE, all, lengths.data(), places.data(),
                            MPI_BYTE, world_, &request));
      wait_for(request, ++collectives_);
      return;
    }
    char* bytes = static_cast<char*>(all);
    std::copy_n(static_cast<const char*>(own), counts[rank_], bytes + starts[rank_]);
    for (int root = 0; root < size_; ++root)
      broadcast_from(root, bytes + starts[root], counts[root]);
  }

 private:
  struct Pending {
    std::vector<MPI_Request> requests;
    std::shared_ptr<void> memory;
    int outcome = MPI_SUCCESS;
  };

  /// Throws if the rank before this one has ended short of the collective with that `number`.
  void wait_for(MPI_Request& request, Int number) {
    while (request != MPI_REQUEST_NULL) {
      if (farewell_ == MPI_REQUEST_NULL && collectives_of_neighbour_ < number) {
        throw distributed::DistributedError(
            std::string("rank ")
                .append(std::to_string((rank_ + size_ - 1) % size_))
                .append(
                    " has ended, while this one waits for it. Run as many steps on every rank."));
      }
      std::array either{request, farewell_};
      int which = 0;
      check(MPI_Waitany(2, either.data(), &which, MPI_STATUS_IGNORE));
      request = either[0];
      farewell_ = either[1];
    }
  }

  void broadcast_from(int root, char* bytes, Int count) {
    for (Int first = 0; first < count; first += largest_piece) {
      MPI_Request request{};
      check(MPI_Ibcast(bytes + first, std::min(largest_piece, count - first), MPI_BYTE, root,
                       world_, &request));
      wait_for(request, ++collectives_);
    }
  }

  /// A collective advances only inside MPI's calls, and backward makes none. Polling, unlike
  /// waiting, leaves the cores to the kernels.
  [[noreturn]] void poll() {
    std::unique_lock lock(mutex_);
    while (true) {
      started_.wait(lock, [&] { return has_work_; });
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      lock.lock();
      if (!std::exchange(has_work_, false)) continue;
      for (auto& [requests, memory, outcome] : pending_) {
        if (outcome != MPI_SUCCESS) continue;
        int is_done = 0;
        outcome = MPI_Testall(requests.size(), requests.data(), &is_done, MPI_STATUSES_IGNORE);
        has_work_ = has_work_ || is_done == 0;
      }
    }
  }

  /// MPI_Finalize waits for the other ranks, which after a failure here wait for this one. Without
  /// it, the launcher ends them.
  void leave(int status) {
    if (getpid() != process_ || status != 0) return;
    const std::lock_guard lock(mutex_);
    has_work_ = false;
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (!owns_mpi_ || has_ended != 0 || !pending_.empty()) return;
    MPI_Send(&collectives_, 1, MPI_INT64_T, (rank_ + 1) % size_, 0, world_);
    MPI_Wait(&farewell_, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

  MPI_Comm world_{};
  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
  bool owns_mpi_ = false;
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable started_;
  bool has_work_ = false;
  std::list<Pending> pending_;
  Int collectives_ = 0;
  /// Each rank tells the next, as it ends, how many collectives it joined.
  MPI_Request farewell_ = MPI_REQUEST_NULL;
  Int collectives_of_neighbour_ = INT64_MAX;
};

}  // namespace

MpiModule* sievegrad_mpi_module() { return new World; }

}  // namespace sievegrad::detail
