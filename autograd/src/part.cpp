#include <sievegrad/autograd/detail/part.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

#include <algorithm>
#include <optional>

namespace sievegrad::detail {
namespace {

/// Translates between two numberings of one array's elements, each of which is given by strides.
/// No two elements may share a number in the first.
class Renumbering {
 public:
  Renumbering(const Shape& sizes, const Shape& from, const Shape& to) {
    Dims order = dims_below(sizes.size());
    std::sort(order.begin(), order.end(), [&](Int a, Int b) { return from[a] > from[b]; });
    for (const Int d : order) {
      if (sizes[d] == 1) continue;
      // Dimensions that follow each other in both numberings count as one.
      if (!sizes_.empty() && from_.back() == from[d] * sizes[d] && to_.back() == to[d] * sizes[d]) {
        sizes_.back() *= sizes[d];
        from_.back() = from[d];
        to_.back() = to[d];
      } else {
        sizes_.push_back(sizes[d]);
        from_.push_back(from[d]);
        to_.push_back(to[d]);
      }
    }
  }

  /// The part in the second numbering. None if one of its steps wraps around a dimension, since
  /// its elements are then not evenly spaced there.
  std::optional<Part> of_region(Part part) const {
    Shape reach = padded({}, sizes_.size());  // One past the last position along each axis.
    bool is_exact = true;
    const auto translated = [&](Int distance, Int times) {
      Int moved = 0;
      for (Int axis = 0; axis < sizes_.size(); ++axis) {
        const Int steps = distance / from_[axis];
        distance -= steps * from_[axis];
        moved += steps * to_[axis];
        reach[axis] += steps * times;
        is_exact = is_exact && reach[axis] <= sizes_[axis];
      }
      is_exact = is_exact && distance == 0;
      return moved;
    };
    part.offset = translated(part.offset, 1);
    for (Int d = 0; d < part.shape.size(); ++d) {
      part.strides[d] = part.shape[d] == 1 ? 0 : translated(part.strides[d], part.shape[d] - 1);
    }
    return is_exact ? std::optional(std::move(part)) : std::nullopt;
  }

  /// The same for a list of numbers, in which -1 stays.
  Array of_list(const Array& numbers) const {
    using namespace compute;
    Array moved = zeros(numbers.shape(), int64, numbers.device());
    Array rest = numbers;
    for (Int axis = 0; axis < sizes_.size(); ++axis) {
      const Array steps = binary(BinaryOp::FloorDivide, rest, from_[axis]);
      binary_into(BinaryOp::Add, moved, binary(BinaryOp::Mul, steps, to_[axis]), moved);
      if (axis + 1 < sizes_.size()) rest = binary(BinaryOp::Remainder, rest, from_[axis]);
    }
    return where(compare(CompareOp::Less, numbers, 0), numbers, moved);
  }

 private:
  Shape sizes_;
  Shape from_;
  Shape to_;
};

/// The number of each of the part's elements, or -1 for none.
Array numbers_of(const Part& part, Device device) {
  using namespace compute;
  const Shape shape = part.values_shape();
  const auto along = [&](const Array& vector, Int dim) {
    return reshape(vector, joined(shape[dim], padded({}, shape.size() - dim - 1))).broadcast(shape);
  };
  Array numbers = full(shape, part.offset, int64, device);
  for (Int d = 0; d < shape.size(); ++d) {
    const bool is_list = part.is_listed() && d == part.dim;
    const Array steps = is_list ? cast(part.positions, int64) : iota(shape[d], device);
    binary_into(BinaryOp::Add, numbers, along(binary(BinaryOp::Mul, steps, part.strides[d]), d),
                numbers);
  }
  if (part.is_listed()) {
    numbers = where(along(compare(CompareOp::Less, part.positions, 0), part.dim), -1, numbers);
  }
  return reshape(numbers, numbers.numel());
}

/// `part` of an array of the frame's shape, whose elements it numbers by the strides `from`, as a
/// part of the frame's whole.
Part renumbered(const Part& part, const Shape& from, const Part& frame, Device device) {
  const Int count = product(frame.whole, 0, frame.whole.size());
  if (product(part.shape, 0, part.shape.size()) == 0) {
    Part nothing = part;
    nothing.whole = frame.whole;
    nothing.offset = 0;
    return nothing;
  }
  const Renumbering renumbering(frame.shape, from, frame.strides);
  if (std::optional<Part> region = renumbering.of_region(part)) {
    region->whole = frame.whole;
    region->offset += frame.offset;
    return *std::move(region);
  }
  Part listed(frame.whole, count - frame.offset, renumbering.of_list(numbers_of(part, device)), 0);
  listed.offset = frame.offset;
  return listed;
}

/// Where a part lies in the memory of `x`: in a view, or in slices of a contiguous one.
struct InMemory {
  InMemory(const Array& x, const Part& part) {
    Part memory(extent(x.view()));
    memory.shape = x.shape();
    memory.strides = x.strides();
    Part found = x.is_contiguous()
                     ? part
                     : renumbered(part, contiguous_strides(x.shape()), memory, x.device());
    region = x.restrided(found.shape, found.strides, found.offset);
    if (found.is_listed() && !region.is_contiguous()) {
      found = Part(memory.whole, memory.whole, numbers_of(found, x.device()), 0);
      region = x.restrided(found.shape, found.strides);
    }
    positions = found.positions;
    dim = found.dim;
    values_shape = found.values_shape();
  }

  Array read() const {
    return positions.defined() ? compute::gather(region, positions, dim) : region;
  }

  void write(const Array& values) const {
    const Array fitted = compute::reshape(values, values_shape);
    if (positions.defined()) {
      compute::scatter_into(fitted, positions, region, dim);
    } else {
      compute::copy_into(fitted, region);
    }
  }

  Array region;
  Array positions;
  Int dim = 0;
  Shape values_shape;
};

}  // namespace

Part::Part(const Shape& all) : whole(all), shape(all), strides(contiguous_strides(all)) {}

Part::Part(const Shape& all, const Shape& seen, Array list, Int along)
    : whole(all),
      shape(seen),
      strides(contiguous_strides(seen)),
      positions(std::move(list)),
      dim(along) {}

Shape Part::values_shape() const {
  Shape sizes = shape;
  if (is_listed()) sizes[dim] = positions.size(0);
  return sizes;
}

bool Part::may_repeat() const { return may_repeat_elements({.shape = shape, .strides = strides}); }

Part Part::sliced(const Window& window) const {
  Part part = *this;
  part.shape[window.dim] = window.length;
  if (window.length > 0) part.offset += window.start * strides[window.dim];
  if (window.length > 1) part.strides[window.dim] *= window.step;
  return part;
}

Part Part::permuted(const Dims& order) const {
  Part part = *this;
  part.shape = detail::permuted(shape, order);
  part.strides = detail::permuted(strides, order);
  return part;
}

Part Part::broadcast(const Shape& sizes) const {
  Part part = *this;
  const Shape own = padded(shape, sizes.size());
  part.shape = sizes;
  part.strides = padded(strides, sizes.size());
  for (Int d = 0; d < sizes.size(); ++d) {
    if (own[d] == 1) part.strides[d] = 0;
  }
  return part;
}

Part Part::flattened(Device device) const {
  return {whole, product(whole, 0, whole.size()), numbers_of(*this, device), 0};
}

Part Part::within(const Part& outer, Device device) const {
  return renumbered(*this, contiguous_strides(outer.shape), outer, device);
}

Part part_shown_by(const Array& view, const Array& base) {
  Part memory(view.shape());
  memory.strides = view.strides();
  memory.offset = (view.view().as<char>() - base.view().as<char>()) / element_size(base.dtype());
  return renumbered(memory, base.strides(), Part(base.shape()), base.device());
}

Array read_part(const Array& x, const Part& part) {
  return compute::reshape(InMemory(x, part).read(), part.values_shape());
}

void write_part(const Array& x, const Part& part, const Array& values) {
  if (values.numel() > 0) InMemory(x, part).write(values);
}

void add_to_part(const Array& x, const Part& part, const Array& values) {
  if (values.numel() == 0) return;
  const InMemory place(x, part);
  const Array sums = place.read();
  compute::binary_into(BinaryOp::Add, sums, compute::reshape(values, sums.shape()), sums);
  if (place.positions.defined()) place.write(sums);
}

}  // namespace sievegrad::detail
