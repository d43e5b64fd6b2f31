#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/autograd.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/coloured_jacobian.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/shaping.h>

#include "variables.h"

namespace sievegrad::autograd {

using namespace detail;

namespace {

using ListFunction = std::function<Tensors(const Tensors&)>;

Shape variables_shape(const Tensor& x) { return x.is_sparse() ? value_count(x) : x.shape(); }

std::vector<Tensors> strided_blocks(const ListFunction& function, const Tensors& inputs,
                                    bool create_graph, std::string_view name) {
  const GradModeGuard recording(true);
  const Variables variables(inputs, create_graph);
  const Tensors outputs = function(variables.tensors());
  const ErrorScope scope(name);
  std::vector<Tensors> blocks;
  for (const Tensor& output : outputs) {
    const Tensor flat = output.get_data().flat_values();
    const Tensor positions = arange(flat.numel(), {.device = flat.device()});
    std::vector<Tensors> rows(inputs.size());
    for (Int k = 0; k < flat.numel(); ++k) {
      const Tensors grads =
          variables.gradients({flat}, {(positions == k).to(flat.dtype())}, create_graph);
      for (std::size_t i = 0; i < rows.size(); ++i)
        rows[i].push_back(grads[i].get_data().flat_values());
    }
    Tensors& own = blocks.emplace_back();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Shape shape = joined(variables_shape(output), variables_shape(inputs[i]));
      own.push_back(rows[i].empty() ? zeros(shape, {inputs[i].dtype(), inputs[i].device()})
                                    : reshape(cat(rows[i]), shape));
    }
  }
  return blocks;
}

/// The stored values of several tensors as one vector. A single tensor stays as it is.
Tensor end_to_end(const Tensors& tensors) {
  if (tensors.size() == 1) return tensors[0];
  Tensors vectors;
  for (const Tensor& x : tensors) vectors.push_back(wrap(prim::reshape(filled(x), value_count(x))));
  return cat(vectors);
}

Tensors taken_apart(const Tensor& whole, const Tensors& likes) {
  if (likes.size() == 1) return {whole};
  Tensors parts;
  Int start = 0;
  for (const Tensor& like : likes) {
    const Array own = prim::narrow(values_of(whole), 0, start, value_count(like));
    parts.push_back(
        wrap_like(prim::reshape(prim::cast(own, like.dtype()), raw_values(like).shape()), like));
    start += value_count(like);
  }
  return parts;
}

/// One matrix for all inputs and outputs, cut into a block for each pair.
std::vector<Tensors> sparse_blocks(const ListFunction& function, const Tensors& inputs,
                                   bool create_graph, Layout layout, bool is_hessian) {
  std::vector<Int> heights;
  const auto of_vector = [&](const Tensor& whole) {
    const Tensors outputs = function(taken_apart(whole, inputs));
    heights.clear();
    for (const Tensor& y : is_hessian ? inputs : outputs) heights.push_back(value_count(y));
    return end_to_end(outputs);
  };
  const GradModeGuard mode(create_graph);
  const Tensor x = end_to_end(inputs);
  const Tensor matrix = ColouredJacobian(of_vector, x, is_hessian).at(of_vector, x);
  std::vector<Tensors> blocks;
  Int top = 0;
  for (const Int height : heights) {
    const Tensor band = heights.size() == 1 ? matrix : narrow(matrix, 0, top, height).clone();
    Tensors& own = blocks.emplace_back();
    Int left = 0;
    for (const Tensor& input : inputs) {
      const Int width = value_count(input);
      const Tensor block = inputs.size() == 1 ? band : narrow(band, 1, left, width).clone();
      own.push_back(block.to(input.dtype()).to_sparse(layout));
      left += width;
    }
    top += height;
  }
  return blocks;
}

}  // namespace

std::vector<Tensors> jacobian(const ListFunction& function, const Tensors& inputs,
                              bool create_graph, Layout layout) {
  return layout == strided ? strided_blocks(function, inputs, create_graph, "jacobian")
                           : sparse_blocks(function, inputs, create_graph, layout, false);
}

std::vector<Tensors> hessian(const std::function<Tensor(const Tensors&)>& function,
                             const Tensors& inputs, bool create_graph, Layout layout) {
  if (layout != strided) {
    return sparse_blocks([&](const Tensors& at) { return Tensors{function(at)}; }, inputs,
                         create_graph, layout, true);
  }
  const auto gradient = [&](const Tensors& at) {
    const Tensor output = function(at);
    const ErrorScope scope("hessian");
    return gradient_of_scalar(output, at, true);
  };
  return strided_blocks(gradient, inputs, create_graph, "hessian");
}

HvpResult hvp(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
              const Tensors& vectors, bool create_graph) {
  const GradModeGuard recording(true);
  const Variables variables(inputs, create_graph);
  const Tensor output = function(variables.tensors());
  const ErrorScope scope("hvp");
  if (output.numel() != 1 || vectors.size() != inputs.size()) {
    fail<ShapeError>("takes a function to one number and {} vectors, but received shape {} and {}.",
                     inputs.size(), output.shape(), vectors.size());
  }
  const Tensors slopes = gradient_of_scalar(output, variables.tensors(), true);
  return {create_graph ? output : without_graph(output),
          variables.gradients(slopes, vectors, create_graph)};
}

}  // namespace sievegrad::autograd
