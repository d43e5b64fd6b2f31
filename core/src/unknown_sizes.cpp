#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/unknown_sizes.h>

namespace sievegrad::detail {
namespace {

thread_local bool placeholders_in_use = false;

}  // namespace

std::string shape_text(const Shape& shape, DimSet unknown) {
  std::string text;
  for (Int d = 0; d < shape.size(); ++d) {
    text += (d == 0 ? "" : ", ") + (unknown[d] ? "?" : std::to_string(shape[d]));
  }
  return "[" + text + "]";
}

void require_known_sizes(const Tensor& x) {
  if (unknown_dims(x).none() || placeholders_in_use) return;
  fail<DeviceError>(
      "needs a size of the shape {}, but that depends on values, and a tensor on the meta device "
      "has none. Use where() or a masked tensor, which keep the shape.",
      shape_text(placeholder_shape(x), unknown_dims(x)));
}

UsingPlaceholders::UsingPlaceholders() : outer_(std::exchange(placeholders_in_use, true)) {}

UsingPlaceholders::~UsingPlaceholders() { placeholders_in_use = outer_; }

bool uses_placeholders() { return placeholders_in_use; }

}  // namespace sievegrad::detail
