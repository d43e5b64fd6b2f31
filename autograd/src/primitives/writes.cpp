#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>

namespace sievegrad::detail::prim {
namespace {

/// A part of a gradient in memory of its own, which leaves the gradient free to be updated.
Array copy_of_part(const Array& dy, const Part& part) {
  const Array picked = pick(dy, part);
  return &picked.storage() == &dy.storage() ? clone(picked) : picked;
}

struct Embed {
  Part part;

  static std::string_view name() { return "embed"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Array run(const Array& x) const {
    Array out = compute::zeros(part.whole, x.dtype(), x.device());
    write_part(out, part, x);
    return out;
  }
  Array vjp(const Array& dy) const { return pick(dy, part); }
  Reads reads() const { return {{{.target = part}}, true}; }
};

/// The first input, with the second added to a part.
struct AddAt {
  Part part;

  static std::string_view name() { return "add_at"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Grads vjp(const Array& dy, const Needs& needs) const {
    return {dy, needs[1] ? copy_of_part(dy, part) : Array()};
  }
  Reads reads() const { return {{{0}, {1, {}, part}}, true}; }
};

/// The first input, with the second in place of a part.
struct Assign {
  Part part;

  static std::string_view name() { return "assignment"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Grads vjp(const Array& dy, const Needs& needs) const {
    if (!needs[0]) return {Array(), pick(dy, part)};
    // Reusing dy makes a loop of assignments cost its parts, and not the whole array each time.
    const bool reuse = may_update(dy);
    const Array written = !needs[1] ? Array() : reuse ? copy_of_part(dy, part) : pick(dy, part);
    const Array kept = reuse ? dy : clone(dy);
    const compute::HarmlessWrites to_a_gradient;
    assign(kept, part, compute::zeros({}, dy.dtype(), dy.device()).broadcast(part.values_shape()));
    return {kept, written};
  }
  Reads reads() const { return {{{0}, {1, {}, part, true}}, true}; }
};

/// The second input, in place of the first.
struct Replace {
  static std::string_view name() { return "assignment"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  static Grads vjp(const Array& dy, const Needs& /*needs*/) { return {Array(), dy}; }
  static Reads reads() { return {{{1}}, true}; }
};

/// Records that a part of `target` takes `source`, as a write to the array that `target` shows.
void record_assignment(const Array& target, const Part& part, const Array& source) {
  if (!target.history().base) {
    differentiate_linear(Assign{part}, {target, source}, target);
    return;
  }
  const Array base(target.history().base);
  Part region = part_shown_by(target, base);
  if (!region.is_listed()) {
    region = part.within(region, target.device());
  } else {
    const Array inner = part.flattened(target.device()).positions;
    region.positions = compute::gather(region.positions, inner);
  }
  differentiate_linear(Assign{region}, {base, reshape(source, region.values_shape())}, base);
}

bool is_same_view(const Array& a, const Array& b) {
  return a.view().data == b.view().data && a.strides() == b.strides();
}

/// Copies `source`, which may overlap it, over a view. `y[i] += v` ends by assigning a view to
/// itself.
void copy_over(const Array& region, const Array& source) {
  if (is_same_view(region, source)) return;
  compute::copy_into(may_overlap(source.view(), region.view()) ? compute::clone(source) : source,
                     region);
}

}  // namespace

Array embed(const Array& x, const Part& part) { return apply(Embed{part}, x); }

void assign(const Array& target, const Array& source) {
  if (check_write(target, is_differentiated(source))) {
    // A constant written over everything still leaves a tensor with a gradient, which is zero.
    if (target.history().base || (is_recorded(target) && !is_recorded(source))) {
      record_assignment(target, Part(target.shape()), source);
    } else {
      if (is_recorded(source)) record_write(target, edge_of(view(source)));
      if (has_tangent(target, source)) {
        push_tangents(PrimitiveApplication(Replace{}, std::array{target, source}, {&target, 1}));
      }
    }
  }
  copy_over(target, source);
  ++target.storage().version;
}

void assign(const Array& target, const Part& part, const Array& source) {
  if (check_write(target, is_differentiated(source))) record_assignment(target, part, source);
  if (const Array region = part.is_listed() ? Array() : read_part(target, part);
      region.defined() && &region.storage() == &target.storage()) {
    copy_over(region, source);
  } else {
    write_part(target, part,
               may_overlap(source.view(), target.view()) ? compute::clone(source) : source);
  }
  ++target.storage().version;
}

void add_at(const Array& target, const Part& part, const Array& source) {
  add_to_part(target, part, source);
  if (is_differentiated(target, source))
    differentiate_linear(AddAt{part}, {target, source}, target);
}

}  // namespace sievegrad::detail::prim
