#include <sievegrad/autograd/detail/dependencies.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/segments.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace sievegrad::detail {
namespace {

using SetId = IndexSets::Id;

/// The numbers of sets lie on their array's device, where the indices are that move them. Unions
/// are taken on the host.
Array on_host(const Array& x, DType dtype = int32) {
  return compute::contiguous(compute::cast(compute::transfer(x, cpu), dtype));
}

template <class Element>
std::span<Element> elements_of(const Array& x) {
  return {x.view().as<Element>(), static_cast<std::size_t>(x.numel())};
}

/// Calls `use` with the two arrays on the host, which have one integer type.
template <class Use>
Array with_lists(const Array& offsets, const Array& members, const Use& use) {
  const DType dtype = members.dtype();
  const Array starts = on_host(offsets, dtype);
  const Array items = on_host(members, dtype);
  if (dtype == int32) return use(starts.view().as<std::int32_t>(), items.view().as<std::int32_t>());
  return use(starts.view().as<Int>(), items.view().as<Int>());
}

}  // namespace

std::vector<Path> dependency_paths(const Application& call) {
  if (std::optional<Reads> reads = call.reads()) return std::move(reads->paths);
  std::vector<Path> paths;
  for (Int i = 0; i < std::ssize(call.inputs); ++i) {
    if (!call.inputs[i].defined()) continue;
    paths.push_back({i});
    if (has(call.kind(), PrimitiveKind::Elementwise)) continue;
    paths.back().steps = {route::Reshape{call.inputs[i].numel()}, route::Sum{0}, route::Reshape{}};
  }
  return paths;
}

DependencyLevel::DependencyLevel(const Array& x)
    : Level({.follows_grad_mode = true, .is_recorded = false}),
      sets_(x.numel()),
      elements_(x.numel()) {
  const Array ids = compute::empty(x.shape(), int32, cpu);
  std::iota(ids.view().as<SetId>(), ids.view().as<SetId>() + ids.numel(), 1);
  set_tangent(x, compute::transfer(ids, x.device()));
}

Arrays DependencyLevel::push(const Application& call, Arrays tangents) {
  check_interrupt();
  const std::vector<Path> paths = dependency_paths(call);
  const std::lock_guard lock(mutex_);
  met_users_gradient_rule_ = met_users_gradient_rule_ || call.derives_from_users_rule();
  if (sets_.has_grown()) {
    Arrays live = live_tangents();
    std::ranges::copy_if(tangents, std::back_inserter(live), &Array::defined);
    std::vector<std::span<const SetId>> lists;
    for (Array& ids : live) {
      ids = on_host(without_repeats(ids));
      lists.push_back(elements_of<const SetId>(ids));
    }
    sets_.keep_only(lists);
  }
  const Addition unions{std::bind_front(&DependencyLevel::united, this),
                        std::bind_front(&DependencyLevel::united_along, this)};
  Arrays found;
  for (const Array& y : call.outputs) {
    elements_ += y.numel();
    const bool is_last = &y == &call.outputs.back();
    const Array ids =
        follow(paths, is_last ? std::exchange(tangents, {}) : tangents, y.shape(), {}, unions);
    found.push_back(ids.defined() ? compute::transfer(ids, y.device()) : ids);
  }
  return found;
}

SparseRows DependencyLevel::pattern_of(const Array& y) {
  const Array given = tangent_of(y);
  const Array ids = given.defined() ? on_host(given) : compute::zeros(y.shape(), int32, cpu);
  return sets_.rows_of(elements_of<const SetId>(ids));
}

Array DependencyLevel::united(const Array& a, const Array& b) {
  // Along a dimension where both repeat, so does their union.
  const Shape shape = broadcast_shapes(without_repeats(a).shape(), without_repeats(b).shape());
  const Array left = on_host(without_repeats(a).broadcast(shape));
  const Array right = on_host(without_repeats(b).broadcast(shape));
  const Array out = compute::empty(shape, int32, cpu);
  std::ranges::transform(elements_of<const SetId>(left), elements_of<const SetId>(right),
                         out.view().as<SetId>(), [&](SetId first, SetId second) {
                           if (first == second || first == 0) return second;
                           if (second == 0) return first;
                           sets_.add(first);
                           sets_.add(second);
                           return sets_.finish();
                         });
  return compute::transfer(out, a.device()).broadcast(a.shape());
}

/// `add_group(g, add)` calls `add` with each position along `dim` that belongs to the group g.
template <class AddGroup>
Array DependencyLevel::united_in_groups(const Array& ids, Int dim, Int groups,
                                        const AddGroup& add_group) {
  Shape shape = without_repeats(ids).shape();
  const Int length = shape[dim] = ids.size(dim);
  const Array given = on_host(without_repeats(ids).broadcast(shape));
  shape[dim] = groups;
  const Array out = compute::empty(shape, int32, cpu);
  const Int outer = product(shape, 0, dim);
  const Int inner = product(shape, dim + 1, shape.size());
  auto* next = out.view().as<SetId>();
  for (Int i = 0; i < outer; ++i) {
    for (Int g = 0; g < groups; ++g) {
      for (Int k = 0; k < inner; ++k) {
        const SetId* line = given.view().as<SetId>() + i * length * inner + k;
        add_group(g, [&](Int position) { sets_.add(line[position * inner]); });
        *next++ = sets_.finish();
      }
    }
  }
  shape = ids.shape();
  shape[dim] = groups;
  return compute::transfer(out, ids.device()).broadcast(shape);
}

Array DependencyLevel::running_unions(const route::RunningSum& lines, const Array& ids) {
  const Array out = compute::clone(on_host(ids));
  const Array offsets = on_host(lines.offsets, int64);
  const std::span<SetId> all = elements_of<SetId>(out);
  const std::span<const Int> starts = elements_of<const Int>(offsets);
  const Int step = lines.backwards ? -1 : 1;
  for (std::size_t line = 0; line + 1 < starts.size(); ++line) {
    Int at = lines.backwards ? starts[line + 1] - 1 : starts[line];
    for (Int left = starts[line + 1] - starts[line] - 1; left > 0; --left, at += step) {
      sets_.add(all[at]);
      sets_.add(all[at + step]);
      all[at + step] = sets_.finish();
    }
  }
  return compute::transfer(out, ids.device());
}

Array DependencyLevel::united_along(const route::Step& step, const Array& ids) {
  const auto by_lists = [&](const Array& offsets, const Array& members, Int dim, bool is_indirect) {
    return with_lists(offsets, members, [&](const auto* starts, const auto* items) {
      return united_in_groups(ids, dim, offsets.size(0) - 1, [&](Int g, const auto& add) {
        for (Int k = starts[g]; k < starts[g + 1]; ++k) add(is_indirect ? items[k] : k);
      });
    });
  };
  if (const auto* sum = std::get_if<route::Sum>(&step)) {
    Array rest = ids;
    for (const Int dim : sum->dims) {
      if (rest.size(dim) > 1 && rest.strides()[dim] == 0) rest = rest.sliced(dim, 0, 1);
      if (rest.size(dim) == 1) continue;
      rest = united_in_groups(rest, dim, 1, [length = rest.size(dim)](Int, const auto& add) {
        for (Int k = 0; k < length; ++k) add(k);
      });
    }
    return rest;
  }
  if (const auto* sum = std::get_if<route::SegmentSum>(&step)) {
    if (sum->map.is_distinct()) {
      return compute::scatter(ids, sum->map.sources(), sum->map.source_count(), sum->dim);
    }
    const Segments& plan = segments(sum->map);
    return by_lists(plan.offsets, plan.order, sum->dim, true);
  }
  if (const auto* spmm = std::get_if<route::Spmm>(&step)) {
    const Structure& matrix = spmm->matrix.structure();
    return by_lists(matrix.offsets, matrix.indices, spmm->dim, true);
  }
  if (const auto* sum = std::get_if<route::RowSum>(&step)) {
    return by_lists(sum->matrix.structure().offsets, sum->matrix.structure().indices, 0, false);
  }
  return running_unions(std::get<route::RunningSum>(step), ids);
}

}  // namespace sievegrad::detail
