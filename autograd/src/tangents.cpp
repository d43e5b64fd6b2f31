#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/tangents.h>

#include <algorithm>
#include <utility>

namespace sievegrad::detail {

/// Arrays and saved arrays share this, so it changes only while it has one holder.
struct Tangents {
  struct Entry {
    Level* level;
    Array values;
  };
  std::vector<Entry> entries;
};

constinit std::atomic<int> open_levels = 0;

namespace {

constinit std::atomic<Int> levels_ever = 0;
thread_local const HiddenTangents* innermost_hiding = nullptr;

bool is_visible(const Tangents::Entry& entry) {
  return (is_grad_enabled() || !entry.level->options().follows_grad_mode) &&
         (innermost_hiding == nullptr || !innermost_hiding->hides(entry.level->number()));
}

Array take_entry(Tangents& tangents, const Level* level) {
  const auto found = std::ranges::find(tangents.entries, level, &Tangents::Entry::level);
  if (found == tangents.entries.end()) return {};
  Array values = std::move(found->values);
  tangents.entries.erase(found);
  return values;
}

}  // namespace

Level::Level(const LevelOptions& options) : number_(levels_ever++), options_(options) {
  ++open_levels;
}

// This also breaks the cycles from a node, through a tangent that it saved, back to itself.
Level::~Level() {
  for (const std::weak_ptr<Tangents>& holder : holders_) {
    if (const std::shared_ptr<Tangents> tangents = holder.lock()) take_entry(*tangents, this);
  }
  --open_levels;
}

void Level::add_holder(const std::shared_ptr<Tangents>& tangents) {
  const std::lock_guard lock(mutex_);
  if (holders_.size() >= next_sweep_) {
    std::erase_if(holders_, std::mem_fn(&std::weak_ptr<Tangents>::expired));
    next_sweep_ = 2 * holders_.size() + 64;
  }
  holders_.push_back(tangents);
}

void Level::set_tangent(const Array& x, Array tangent) {
  auto fresh = std::make_shared<Tangents>();
  if (const std::shared_ptr<Tangents>& old = tangents_of(x)) fresh->entries = old->entries;
  take_entry(*fresh, this);
  if (tangent.defined()) fresh->entries.push_back({this, std::move(tangent)});
  for (const Tangents::Entry& entry : fresh->entries) entry.level->add_holder(fresh);
  x.history().tangents = std::move(fresh);
}

Array Level::tangent_of(const Array& x) const {
  if (!x.defined() || !tangents_of(x)) return {};
  const std::vector<Tangents::Entry>& entries = x.history().tangents->entries;
  const auto found = std::ranges::find(entries, this, &Tangents::Entry::level);
  return found == entries.end() ? Array() : found->values;
}

Arrays Level::live_tangents() {
  const std::lock_guard lock(mutex_);
  Arrays all;
  for (const std::weak_ptr<Tangents>& holder : holders_) {
    if (const std::shared_ptr<Tangents> tangents = holder.lock()) {
      for (const auto& [level, values] : tangents->entries) {
        if (level == this) all.push_back(values);
      }
    }
  }
  return all;
}

HiddenTangents::HiddenTangents(Int first)
    : first_(first), end_(levels_ever), outer_(std::exchange(innermost_hiding, this)) {}

HiddenTangents::~HiddenTangents() { innermost_hiding = outer_; }

const std::shared_ptr<Tangents>& tangents_of(const Array& x) {
  History& history = x.history();
  if (history.base && history.tangent_rewrites != history.base->history.tangent_rewrites &&
      is_any_level_open()) {
    const Array fresh =
        with_every_tangent(Array(history.base), history.rewrites != History::untracked,
                           [&](const Array& base) { return replayed_view(x, base); });
    history.tangents = fresh.history().tangents;
    history.tangent_rewrites = history.base->history.tangent_rewrites;
  }
  return history.tangents;
}

bool has_visible_tangent(const Array& x) {
  return x.defined() && tangents_of(x) &&
         std::ranges::any_of(x.history().tangents->entries, is_visible);
}

Array without_graph(const Array& x) {
  Array values = x.alias();
  values.history().tangents = tangents_of(x);
  return values;
}

Array with_every_tangent(const Array& x, bool is_tracked,
                         const std::function<Array(const Array&)>& function) {
  struct Revealed {
    const HiddenTangents* hiding = std::exchange(innermost_hiding, nullptr);
    ~Revealed() { innermost_hiding = hiding; }
  } const revealed;
  const GradModeGuard mode(is_tracked);
  return function(without_graph(x));
}

void push_tangents(const Application& call) {
  std::vector<Level*> levels;
  for (const Array& x : call.inputs) {
    if (!x.defined() || !tangents_of(x)) continue;
    for (const Tangents::Entry& entry : x.history().tangents->entries) {
      if (is_visible(entry) && std::ranges::count(levels, entry.level) == 0) {
        levels.push_back(entry.level);
      }
    }
  }
  // A rule may read the outputs, so they need their outer tangents before an inner level runs it.
  std::ranges::sort(levels, {}, &Level::number);
  const bool is_write = call.outputs[0].impl() == call.inputs[0].impl();
  for (Level* level : levels) {
    Arrays tangents;
    tangents.reserve(call.inputs.size());
    for (const Array& x : call.inputs) tangents.push_back(level->tangent_of(x));
    // The old tangent is then unshared, as a rule, and can be updated in place too.
    if (is_write) level->set_tangent(call.outputs[0], {});
    const HiddenTangents inner_levels(level->number());
    const GradModeGuard mode(is_grad_enabled() && level->options().is_recorded);
    Arrays found = level->push(call, std::move(tangents));
    for (std::size_t k = 0; k < found.size(); ++k) {
      if (is_differentiable(call.outputs[k].dtype())) {
        level->set_tangent(call.outputs[k], std::move(found[k]));
      }
    }
  }
  if (is_write) ++call.outputs[0].history().tangent_rewrites;
}

}  // namespace sievegrad::detail
