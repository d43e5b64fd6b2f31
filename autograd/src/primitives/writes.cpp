#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::prim {
namespace {

struct Embed {
  Window window;

  static std::string_view name() { return "embed"; }
  Array run(const Array& x) const {
    Shape shape = x.shape();
    shape[window.dim] = window.size;
    Array out = compute::zeros(shape, x.dtype(), x.device());
    compute::copy_into(x, window.of(out));
    return out;
  }
  Grads vjp(const Array& dy, const Saved&, const Needs&) const { return {slice(dy, window)}; }
};

/// The first input, with the second in place of one region.
struct Assign {
  std::vector<Window> windows;

  static std::string_view name() { return "assignment"; }
  Grads vjp(const Array& dy, const Saved&, const Needs& needs) const {
    // Reusing dy makes a loop of assignments cost its regions, and not the whole array each time.
    const bool reuse = may_overwrite(dy);
    Array written = dy;
    for (const Window& window : windows) written = slice(written, window);
    if (!needs[0]) return {Array(), written};
    if (reuse) written = clone(written);
    const Array kept = reuse ? dy : clone(dy);
    assign(kept, windows, compute::constant_like(written, 0));
    return {kept, written};
  }
};

}  // namespace

Array embed(const Array& x, const Window& window) { return apply(Embed{window}, x); }

void assign(const Array& target, const std::vector<Window>& windows, const Array& source) {
  const bool recorded = check_write(target, requires_grad(source));
  Edge origin;
  if (recorded) origin = windows.empty() ? edge_of(view(source)) : Edge{};
  // A constant written over everything still leaves a tensor with a gradient, which is zero.
  if (recorded && !origin.node) origin = record(Assign{windows}, target, target, source);
  Array region = target;
  for (const Window& window : windows) region = window.of(region);
  compute::copy_into(may_overlap(source.view(), region.view()) ? compute::clone(source) : source,
                     region);
  ++target.storage().version;
  if (recorded) record_write(target, std::move(origin));
}

}  // namespace sievegrad::detail::prim
