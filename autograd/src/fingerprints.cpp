#include <sievegrad/autograd/detail/dependencies.h>
#include <sievegrad/kernels/detail/checksum.h>
#include <sievegrad/kernels/detail/compute.h>

#include <algorithm>

namespace sievegrad::detail {
namespace {

/// Collects the numbers that describe a step, with a checksum in place of each array of indices.
class Description {
 public:
  template <class... Items>
  void add_all(const Items&... items) {
    (add(items), ...);
  }
  Int hash() const { return hash_of(numbers_.data(), std::ssize(numbers_) * Int{sizeof(Int)}); }

 private:
  struct IndexHash {
    Int value;
  };

  static Int hash_of(const void* bytes, Int count) {
    // The checksum cannot tell trailing zeros from none.
    return static_cast<Int>(checksum_of_bytes(static_cast<const char*>(bytes), count) + count);
  }
  static Int hash_of(const Array& indices) {
    if (!indices.defined()) return 0;
    const Array host = compute::contiguous(compute::transfer(indices, cpu));
    return hash_of(host.view().data, host.numel() * element_size(host.dtype()));
  }

  void add(Int number) { numbers_.push_back(number); }
  void add(const Shape& shape) {
    add(shape.size());
    numbers_.insert(numbers_.end(), shape.begin(), shape.end());
  }
  void add(const Part& part) {
    add_all(part.whole, part.shape, part.strides, part.offset, part.dim, hash_of(part.positions));
  }
  void add(const IndexMap& map) {
    const auto build = [&] { return IndexHash{hash_of(map.sources())}; };
    add_all(map.source_count(), map.plans().get<IndexHash>(0, build).value);
  }
  void add(const Pattern& matrix) {
    const Structure& rows = matrix.structure();
    const auto& [offsets, indices] =
        matrix.plan(0, [&] { return std::pair(hash_of(rows.offsets), hash_of(rows.indices)); });
    add_all(offsets, indices);
  }
  void add(const route::Reshape& step) { add(step.shape); }
  void add(const route::Pick& step) { add(step.part); }
  void add(const route::Gather& step) { add_all(step.map, step.dim); }
  void add(const route::Sum& step) { add(step.dims); }
  void add(const route::SegmentSum& step) { add_all(step.map, step.dim); }
  void add(const route::Spmm& step) { add_all(step.matrix, step.dim); }
  void add(const route::RowSum& step) { add(step.matrix); }
  void add(const route::RunningSum& step) { add_all(hash_of(step.offsets), step.backwards); }
  void add(const Path& path) {
    add_all(std::ssize(path.steps), path.target.has_value(), path.overwrites);
    if (path.target) add(*path.target);
    for (const route::Step& step : path.steps) {
      add(static_cast<Int>(step.index()));
      std::visit([this](const auto& given) { this->add(given); },
                 static_cast<const route::AnyStep&>(step));
    }
  }

  std::vector<Int> numbers_;
};

Array as_tangent(Int fingerprint) { return compute::from_host(&fingerprint, {}, int64, cpu); }

Int fingerprint_in(const Array& tangent) {
  return tangent.defined() ? *tangent.view().as<Int>() : 0;
}

}  // namespace

FingerprintLevel::FingerprintLevel(const Array& x)
    : Level({.follows_grad_mode = true, .is_recorded = false}) {
  Description variable;
  variable.add_all(x.shape());
  set_tangent(x, as_tangent(variable.hash()));
}

Arrays FingerprintLevel::push(const Application& call, Arrays tangents) {
  // Whether a gradient is copied depends on who else holds it, so a copy must leave no trace.
  if (has(call.kind(), PrimitiveKind::Elementwise) &&
      std::ranges::count_if(tangents, &Array::defined) == 1) {
    return {*std::ranges::find_if(tangents, &Array::defined)};
  }
  Description description;
  for (const Path& path : dependency_paths(call)) {
    const Array& given = tangents[path.input];
    if (given.defined() || path.overwrites) description.add_all(fingerprint_in(given), path);
  }
  Arrays found;
  for (const Array& y : call.outputs) {
    description.add_all(y.shape());
    found.push_back(as_tangent(description.hash()));
  }
  return found;
}

std::uint64_t FingerprintLevel::fingerprint_of(const Array& y) const {
  Description result;
  result.add_all(fingerprint_in(tangent_of(y)), y.shape());
  return result.hash();
}

}  // namespace sievegrad::detail
