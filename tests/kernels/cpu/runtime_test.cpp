#include <gtest/gtest.h>
#include <sched.h>
#include <sievegrad/kernels/detail/host_team.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <climits>
#include <filesystem>
#include <fstream>
#include <thread>

#include "../../../kernels/cpu/parallel.h"
#include "../../../kernels/cpu/processor.h"
#include "../../../kernels/cpu/simd/targets.h"

namespace sievegrad::detail::tuned {
namespace {

/// Runs `body(thread)` on `threads` threads at once: no task ends before all have begun.
template <class Body>
void on_every_thread(int threads, const Body& body) {
  std::atomic<int> begun = 0;
  parallel_for(threads, threads, [&](Int, int thread) {
    for (++begun; begun < threads;) std::this_thread::yield();
    body(thread);
  });
}

bool runs_each_task_once(int threads, Int tasks) {
  std::vector<int> visits(tasks);
  parallel_for(threads, tasks,
               [&](Int task, int thread) { visits[task] += thread < threads ? 1 : 2; });
  return visits == std::vector<int>(tasks, 1);
}

TEST(Pool, RunsEachTaskOnce) {
  for (Int round = 0; round < 300; ++round) {
    ASSERT_TRUE(runs_each_task_once(static_cast<int>(1 + round % 5), round % 37));
  }
}

TEST(Pool, RunsOnAHostsTeamOfAnySize) {
  static int calls = 0;
  use_host_team([](void (*work)(void*), void* data, unsigned, unsigned) {
    ++calls;
    const std::array guests{std::jthread(work, data), std::jthread(work, data)};
    work(data);
  });
  for (const int threads : {2, 3, 5}) EXPECT_TRUE(runs_each_task_once(threads, 40));
  std::array<int, 3> visits{};
  on_every_thread(3, [&](int thread) { ++visits[thread]; });
  use_host_team(nullptr);
  EXPECT_EQ(visits, (std::array{1, 1, 1}));
  EXPECT_TRUE(runs_each_task_once(2, 40));
  EXPECT_EQ(calls, 4);
}

TEST(Pool, WakesSleepingWorkers) {
  for (int round = 0; round < 2; ++round) {
    std::array<int, 3> visits{};
    on_every_thread(3, [&](int thread) { ++visits[thread]; });
    EXPECT_EQ(visits, (std::array{1, 1, 1}));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(Pool, IsReentrant) {
  on_every_thread(3, [](int) { EXPECT_TRUE(runs_each_task_once(3, 50)); });
}

TEST(Pool, ServesSeveralCallersAtOnce) {
  std::array<std::jthread, 3> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 200; ++round) EXPECT_TRUE(runs_each_task_once(2, 20));
    });
  }
}

TEST(Pool, SurvivesExceptions) {
  for (const int thrower : {0, 1}) {
    const auto body = [thrower](int thread) {
      if (thread == thrower) throw std::range_error("task");
    };
    EXPECT_THROW(on_every_thread(2, body), std::range_error);
    EXPECT_TRUE(runs_each_task_once(2, 10));
  }
}

TEST(Pool, WorkersAdoptTheCallersRounding) {
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    on_every_thread(2, [mode](int) {
      const volatile float tiny = 1e-20F;
      EXPECT_EQ(1 + tiny > 1, mode == FE_UPWARD);
    });
  }
}

#ifndef __SANITIZE_THREAD__  // It cannot start threads after a fork.
TEST(Pool, HasWorkersAgainAfterFork) {
  on_every_thread(2, [](int) {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    on_every_thread(2, [](int) {});
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(ThreadCount, IsCheckedAndKept) {
  const int usual = get_num_threads();
  EXPECT_THROW(set_num_threads(0), ValueError);
  EXPECT_THROW(set_num_threads(max_threads + 1), ValueError);
  EXPECT_EQ(get_num_threads(), usual);
  set_num_threads(usual + 1);
  EXPECT_EQ(get_num_threads(), usual + 1);
  set_num_threads(usual);
}

TEST(ThreadCount, FollowsTheEnvironmentElseAffinity) {
  const std::jthread pinned([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    for (const auto& [setting, count] : {std::pair{"5", 5}, {"3,2", 3}, {"0", 1}, {"many", 1}}) {
      setenv("OMP_NUM_THREADS", setting, 1);
      EXPECT_EQ(default_thread_count(), count) << setting;
    }
    unsetenv("OMP_NUM_THREADS");
  });
}

TEST(ThreadCount, FollowsTheTightestQuota) {
  const std::string root = testing::TempDir() + "sievegrad-cgroup-" + std::to_string(getpid());
  std::filesystem::create_directories(root + "/outer/inner");
  std::filesystem::create_directories(root + "/cpu,cpuacct");
  std::ofstream(root + "/outer/cpu.max") << "350000 100000\n";
  std::ofstream(root + "/outer/inner/cpu.max") << "max 100000\n";
  std::ofstream(root + "/cpu,cpuacct/cpu.cfs_quota_us") << "50000\n";
  std::ofstream(root + "/cpu,cpuacct/cpu.cfs_period_us") << "100000\n";
  const auto cores = [&](const char* membership) {
    std::ofstream(root + "/self") << membership;
    return cgroup_cores(root + "/self", root);
  };
  EXPECT_EQ(cores("0::/outer/inner\n"), 3);
  EXPECT_EQ(cores("0::/\n"), INT_MAX);
  EXPECT_EQ(cores("5:memory:/outer\n4:cpu,cpuacct:/hidden\n"), 1);
  std::filesystem::remove_all(root);
}

TEST(SimdTarget, CanBeCapped) {
  const std::string usual = simd_target();
  for (const std::string& target : supported_targets()) {
    cap_target(target);
    EXPECT_EQ(simd_target(), target);
  }
  cap_target("avx512");
  EXPECT_EQ(simd_target(), supported_targets().front());
  EXPECT_THROW(cap_target("mmx"), ValueError);
  cap_target(usual);
}

}  // namespace
}  // namespace sievegrad::detail::tuned
