#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/nn/utils.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/shaping.h>

namespace sievegrad {

using namespace detail;

/// It is defined beside `masked::pad_sequence`.
template <>
std::vector<std::string_view> detail::choices_of<masked::PaddingSide>();

Tensor nn::utils::parameters_to_vector(const Tensors& parameters) {
  const ErrorScope scope("parameters_to_vector");
  Tensors pieces(parameters.size());
  std::ranges::transform(parameters, pieces.begin(), &Tensor::flat_values);
  return cat(pieces);
}

void nn::utils::vector_to_parameters(const Tensor& vector, const Tensors& parameters) {
  const ErrorScope scope("vector_to_parameters");
  require_strided_layout(vector);
  Int total = 0;
  for (const Tensor& parameter : parameters) {
    check_inputs(std::array<Input, 2>{vector, parameter});
    total += parameter.nnz();
  }
  if (vector.shape() != Shape{total}) {
    fail<ShapeError>("the parameters store {} values, but the vector has shape {}.", total,
                     vector.shape());
  }
  const NoGradGuard no_grad;
  Int start = 0;
  for (const Tensor& parameter : parameters) {
    const Tensor piece = narrow(vector, 0, start, parameter.nnz());
    const Tensor values = wrap(raw_values(parameter), {}, mask_of(parameter));
    values.copy_(reshape(piece, values.shape()));
    start += parameter.nnz();
  }
}

const Operation rnn_pad_sequence_op(
    nn::utils::rnn::pad_sequence,
    "rnn.pad_sequence(sequences, batch_first=False, padding_value=0, padding_side='right')",
    "Tensors of [length, ...] as one of [longest, batch, ...], whose padding holds a value.",
    [](ShapeQuery& query) {
      Prediction grid{Size(std::ssize(query.operands)), std::nullopt};
      if (query.step.number("batch_first") == 0) std::swap(grid[0], grid[1]);
      return grid + known(query.shape(), 1);
    },
    in::Private);
Tensor nn::utils::rnn::pad_sequence(const Tensors& sequences, const PadSequenceOptions& options) {
  return rnn_pad_sequence_op.call(sequences, options, [&] {
    const masked::PadSequenceOptions layout{options.batch_first, options.padding_side};
    const Tensor batch = masked::pad_sequence(sequences, layout);
    if (std::ranges::none_of(sequences, &Tensor::is_masked))
      return batch.to_tensor(options.padding_value);
    // The padding is present, and what was absent in a sequence stays so.
    Tensors inside;
    inside.reserve(sequences.size());
    for (const Tensor& x : sequences) inside.push_back(ones(x.shape(), {boolean, x.device()}));
    return where(masked::pad_sequence(inside, layout).to_tensor(false), batch,
                 full({}, options.padding_value, {batch.dtype(), batch.device()}));
  });
}

}  // namespace sievegrad
