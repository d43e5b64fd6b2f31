#include <sievegrad/ops/detail/trace.h>

namespace sievegrad::detail {

void show(ArgumentVisitor& visitor, std::string_view name, Tensor& value) {
  visitor.tensors(name, {&value, 1}, false);
}

void show(ArgumentVisitor& visitor, std::string_view name, std::vector<Tensor>& value) {
  visitor.tensors(name, value, true);
}

void show(ArgumentVisitor& visitor, std::string_view name, Operand& value) {
  if (value.is_number()) {
    Scalar number = value.number();
    visitor.number(name, number, true);
    value = number;
  } else {
    Tensor tensor = value.tensor();
    show(visitor, name, tensor);
    value = std::move(tensor);
  }
}

void show(ArgumentVisitor& visitor, std::string_view name, Scalar& value) {
  visitor.number(name, value, false);
}

void show(ArgumentVisitor& visitor, std::string_view name, bool& value) {
  Scalar number = value;
  show(visitor, name, number);
}

void show(ArgumentVisitor& visitor, std::string_view name, double& value) {
  Scalar number = value;
  show(visitor, name, number);
}

void show(ArgumentVisitor& visitor, std::string_view name, Int& value) {
  visitor.sizes(name, {&value, 1}, false);
}

void show(ArgumentVisitor& visitor, std::string_view name, Shape& value) {
  visitor.sizes(name, {value.begin(), value.end()}, true);
}

void show(ArgumentVisitor& visitor, std::string_view name, std::vector<Int>& value) {
  visitor.sizes(name, value, true);
}

void show(ArgumentVisitor& visitor, std::string_view /*name*/, Slice& value) {
  std::array bounds{value.start, value.stop, value.step};
  visitor.sizes("slice", bounds, true);
  value = {bounds[0], bounds[1], bounds[2]};
}

void show(ArgumentVisitor& visitor, std::string_view name, std::vector<Index>& value) {
  for (Index& index : value) {
    if (std::optional<Int> position = index.position()) {
      show(visitor, "position", *position);
      index = *position;
    } else {
      Slice range = index.slice();
      show(visitor, name, range);
      index = range;
    }
  }
}

void show(ArgumentVisitor& visitor, std::string_view name, DType& value) {
  visitor.text(name, to_string(value));
}

void show(ArgumentVisitor& visitor, std::string_view name, Layout& value) {
  visitor.text(name, to_string(value));
}

void show(ArgumentVisitor& visitor, std::string_view name, Device& value) {
  visitor.text(name, to_string(value));
}

void show(ArgumentVisitor& visitor, std::string_view name, std::string& value) {
  visitor.text(name, value);
}

std::string_view next_name(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(name.size() + 2, names.size()));
  return name;
}

Tensor traced_constant(const std::function<Tensor()>& make) {
  Tensor data;
  bool requires_grad = false;
  {
    const Untraced untraced;
    const Tensor made = make();
    requires_grad = made.requires_grad();
    data = made.detach().clone();
  }
  const auto copy = [](const Tensor& x, bool tracked) { return x.clone().requires_grad_(tracked); };
  return traced("tensor", "data, requires_grad", copy, data, requires_grad);
}

}  // namespace sievegrad::detail
