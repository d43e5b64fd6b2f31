#include "front_schedule.h"

#include <sievegrad/core/detail/interrupt.h>

#include <algorithm>
#include <atomic>

#include "parallel.h"

namespace sievegrad::detail::tuned {
namespace {

/// Consecutive whole subtrees, which one thread visits.
struct Subtrees {
  int begin;
  int end;
  double work;
};

/// Its `tops` depend only on its own subtrees and on earlier stages.
struct TreeStage {
  std::vector<Subtrees> subtrees;
  std::vector<int> tops;
};

/// Stages bound the time between checks for an interrupt, and the update matrices that wait.
std::vector<TreeStage> stages_of(const AssemblyTree& tree, int threads, double total) {
  // The selected inverse multiplies up to twice as much as `subtree_work` says.
  const double most =
      std::min(longest_uninterrupted / 2, threads == 1 ? total : total / (8.0 * threads));
  const double stage_work = threads == 1 ? 0 : 8 * threads * longest_uninterrupted;
  std::vector<TreeStage> stages(1);
  Subtrees open{0, 0, 0};
  double staged = 0;
  const auto close = [&](int next) {
    if (open.end > open.begin) {
      if (staged > stage_work) {
        stages.emplace_back();
        staged = 0;
      }
      stages.back().subtrees.push_back(open);
      staged += open.work;
    }
    open = {next, next, 0};
  };
  for (int f = 0; f < std::ssize(tree.fronts); ++f) {
    const Front& front = tree.fronts[f];
    if (front.subtree_work > most) {
      close(f + 1);
      stages.back().tops.push_back(f);
    } else if (front.parent < 0 || tree.fronts[front.parent].subtree_work > most) {
      if (open.work + front.subtree_work > most) close(open.end);
      open = {open.begin, f + 1, open.work + front.subtree_work};
    }
  }
  close(0);
  return stages;
}

}  // namespace

void for_each_front(const AssemblyTree& tree, TreeOrder order,
                    const std::function<void(int)>& visit) {
  double total = 0;
  for (const Front& front : tree.fronts) total += front.parent < 0 ? front.subtree_work : 0;
  const int threads = threads_for(static_cast<Int>(std::min(total, 0x1p60)) / 64);
  const bool ascends = order == TreeOrder::ChildrenFirst;
  std::vector<TreeStage> stages = stages_of(tree, threads, total);
  if (!ascends) std::ranges::reverse(stages);
  for (TreeStage& stage : stages) {
    const auto visit_tops = [&] {
      if (!ascends) std::ranges::reverse(stage.tops);
      for (const int front : stage.tops) {
        check_interrupt();
        visit(front);
      }
    };
    if (!ascends) visit_tops();
    check_interrupt();
    // Threads take the longest subtrees first, and so finish together.
    std::ranges::sort(stage.subtrees, std::greater(), &Subtrees::work);
    std::atomic<std::size_t> next = 0;
    parallel_for(threads, std::ssize(stage.subtrees), [&](Int, int) {
      const Subtrees& own = stage.subtrees[next++];
      for (int k = 0; k < own.end - own.begin; ++k)
        visit(ascends ? own.begin + k : own.end - 1 - k);
    });
    if (ascends) visit_tops();
  }
}

}  // namespace sievegrad::detail::tuned
