#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/coordinates.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

Array origin(Int count, Device device) { return zeros({}, int64, device).broadcast(count); }

}  // namespace

Coordinates Coordinates::picked(const Array& positions) const {
  Coordinates at{{}, positions.size(0), device};
  for (const Array& axis : along) at.along.push_back(gather(axis, positions));
  return at;
}

Coordinates Coordinates::permuted(const Dims& order) const {
  Coordinates at{{}, count, device};
  for (const Int dim : order) at.along.push_back(along[dim]);
  return at;
}

Coordinates Coordinates::padded(Int new_rank) const {
  Coordinates at = *this;
  at.along.insert(at.along.begin(), new_rank - rank(), origin(count, device));
  return at;
}

Array ravel(const Coordinates& at, const Shape& shape) {
  Array positions;
  for (Int d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    const Array& axis = at.along[at.rank() - shape.size() + d];
    if (positions.defined()) {
      positions = binary(BinaryOp::Mul, positions, shape[d]);
      binary_into(BinaryOp::Add, positions, axis, positions);
    } else {
      positions = axis;
    }
  }
  return contiguous(positions.defined() ? positions : origin(at.count, at.device));
}

Coordinates unravel(const Array& positions, const Shape& shape) {
  Coordinates at{std::vector<Array>(shape.size()), positions.size(0), positions.device()};
  Array rest = positions;
  for (Int d = shape.size() - 1; d > 0; --d) {
    const Array outer = binary(BinaryOp::FloorDivide, rest, shape[d]);
    at.along[d] = binary(BinaryOp::Mul, outer, shape[d]);
    binary_into(BinaryOp::Sub, rest, at.along[d], at.along[d]);
    rest = outer;
  }
  if (!shape.empty()) at.along[0] = rest;
  return at;
}

Coordinates unstacked(const Array& indices) {
  Coordinates at{{}, indices.size(1), indices.device()};
  for (Int d = 0; d < indices.size(0); ++d) {
    at.along.push_back(reshape(indices.sliced(0, d, 1), at.count));
  }
  return at;
}

Array stacked(const Coordinates& at) {
  if (at.along.empty()) return empty({0, at.count}, int64, at.device);
  return reshape(concat(at.along, 0), {at.rank(), at.count});
}

Coordinates broadcast(const Coordinates& at, const Shape& from, const Shape& to) {
  const Shape source = padded(from, to.size());
  Shape copies = to;
  for (Int d = 0; d < to.size(); ++d) copies[d] = source[d] == 1 ? to[d] : 1;
  const Shape table{at.count, checked_numel(copies)};
  const Int count = checked_numel(table);
  check_result_fits(count, 8 * (2 * to.size() + 4), at.device);
  const Coordinates pairs = unravel(iota(count, at.device), table);
  Coordinates out = at.padded(to.size()).picked(pairs.along[0]);
  const Coordinates fresh = unravel(pairs.along[1], copies);
  for (Int d = 0; d < to.size(); ++d) {
    if (source[d] == 1) out.along[d] = fresh.along[d];
  }
  return out;
}

Int broadcast_variant(const Shape& shape) {
  Int bits = 0;
  for (const Int size : shape) bits = 2 * bits + (size == 1 ? 0 : 1);
  return bits;
}

}  // namespace sievegrad::detail
