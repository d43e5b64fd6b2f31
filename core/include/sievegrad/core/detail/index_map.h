#pragma once

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/plan_cache.h>

namespace sievegrad::detail {

/// For each target, the position of its source, or -1 for none. Gathering along a map and summing
/// back along it are each other's derivative, so every change of structure is stated as one.
class IndexMap {
 public:
  enum class Sources : bool { MayRepeat, Distinct };

  /// An undefined map, which leaves everything in its place.
  IndexMap() = default;
  /// `sources` is a contiguous int32 or int64 vector that nothing writes to afterwards.
  IndexMap(Array sources, Int source_count, Sources kind)
      : sources_(std::move(sources)),
        source_count_(source_count),
        kind_(kind),
        plans_(std::make_shared<PlanCache>()) {}

  bool defined() const { return sources_.defined(); }
  const Array& sources() const { return sources_; }
  Int source_count() const { return source_count_; }
  bool is_distinct() const { return kind_ == Sources::Distinct; }
  const PlanCache& plans() const { return *plans_; }

 private:
  Array sources_;
  Int source_count_ = 0;
  Sources kind_ = Sources::MayRepeat;
  std::shared_ptr<PlanCache> plans_;
};

}  // namespace sievegrad::detail
