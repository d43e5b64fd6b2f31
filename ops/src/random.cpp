#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/random.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/elementwise.h>

#include <cmath>

#include "new_leaves.h"
#include "standard_exponential.h"
#include "value_checks.h"

namespace sievegrad {

using namespace detail;

namespace {

Tensor draw(Distribution distribution, const Shape& shape, const TensorOptions& options) {
  return create(options, get_default_dtype(), [&](DType dtype, Device device) {
    if (!is_floating_point(dtype)) {
      fail<DTypeError>("draws floating numbers, not {}. Use randint for integers.", dtype);
    }
    return compute::random(distribution, shape, dtype, device);
  });
}

/// As in PyTorch, a sample is on the graph of its distribution's parameter, and gives it zeros.
Array with_zero_slope(const Array& sample, const Array& parameter) {
  if (!is_differentiated(parameter)) return sample;
  const Array always = compute::full({}, true, boolean, sample.device());
  return prim::where(always, sample, prim::cast(parameter, sample.dtype()));
}

/// Whether each of the probabilities `p` came true.
Array trials(const Array& p) {
  const Array wide = compute::cast(p, accumulation_dtype(p.dtype()));
  const Array uniform = compute::random(Distribution::Uniform, p.shape(), wide.dtype(), p.device());
  return compute::compare(CompareOp::Less, uniform, wide);
}

/// Overwrites the stored entries of `x`, whatever lies under its mask.
Tensor store(const Tensor& x, const Array& values) {
  return x.copy_(wrap_like(compute::cast(values, x.dtype()), x));
}

Prediction normal_shape(ShapeQuery& query) {
  return query.operands.empty() ? shapes::given(query) : shapes::broadcast(query);
}

/// For numbers, and for strided tensors that broadcast.
Tensor plain_normal(const Operands& parameters, const Shape& shape, DType dtype, Device device) {
  const auto constant = [](const Operand& x) {
    return x.is_number() ? x : Operand(x.tensor().detach());
  };
  const Tensor noise = randn(shape, {accumulation_dtype(dtype), device});
  Array sample = values_of((noise * constant(parameters[1]) + constant(parameters[0])).to(dtype));
  for (const Operand& x : parameters) {
    if (!x.is_number()) sample = with_zero_slope(sample, values_of(x.tensor()));
  }
  return wrap(sample);
}

/// mean + deviation x noise, by the rules of those operations for the plain sparse `parameters`.
Tensor sparse_normal(const Operands& parameters) {
  const Tensor& first = parameters[parameters[0].is_number() ? 1 : 0].tensor();
  const Tensor& last = parameters[parameters[1].is_number() ? 0 : 1].tensor();
  const DType dtype = promote_types(first.dtype(), last.dtype());
  const auto constant = [&](const Tensor& x) {
    const Array values = prim::cast(values_of(x), accumulation_dtype(dtype));
    return wrap_like(with_zero_slope(values.alias(), values), x);
  };
  for (const Operand& x : parameters) {
    if (x.is_number() && x.number().to_double() != 0) refuse_to_fill(first);
  }
  if (parameters[1].is_number()) return constant(first).to(dtype).clone();
  const Shape shape = broadcast_shapes(first.shape(), last.shape());
  if (!last.is_sparse() && last.shape() != shape) refuse_to_fill(first);
  const Tensor deviation = expand(constant(last), shape);
  const Tensor noise = deviation * randn_like(deviation);
  return (parameters[0].is_number() ? noise : constant(first) + noise).to(dtype);
}

Tensor normal_of_tensors(const Operands& parameters) {
  const auto on_strided = [](const Operands& plain) {
    const Tensor& first = plain[plain[0].is_number() ? 1 : 0].tensor();
    const Tensor& last = plain[plain[1].is_number() ? 0 : 1].tensor();
    return plain_normal(plain, broadcast_shapes(first.shape(), last.shape()),
                        promote_types(first.dtype(), last.dtype()), first.device());
  };
  const bool has_mask = is_masked(parameters[0]) || is_masked(parameters[1]);
  bool has_sparse = false;
  for (const Operand& x : parameters) {
    if (x.is_number()) continue;
    check_floating(x.tensor());
    has_sparse = has_sparse || x.tensor().is_sparse();
  }
  if (has_mask) return map_present(parameters, on_strided);
  return has_sparse ? sparse_normal(parameters) : on_strided(parameters);
}

}  // namespace

const Operation rand_op(rand, "rand(*size, dtype=None, device=None, requires_grad=False)",
                        "Uniform numbers on [0, 1).", shapes::given, tags::Draws, in::Top);
Tensor rand(const Shape& shape, const TensorOptions& options) {
  return rand_op.call(shape, options, [&] { return draw(Distribution::Uniform, shape, options); });
}

const Operation randn_op(randn, "randn(*size, dtype=None, device=None, requires_grad=False)",
                         "Standard normal numbers.", shapes::given, tags::Draws, in::Top);
Tensor randn(const Shape& shape, const TensorOptions& options) {
  return randn_op.call(shape, options, [&] { return draw(Distribution::Normal, shape, options); });
}

const Operation randint_op(
    randint, "randint(low, high, size, *, dtype=None, device=None, requires_grad=False)",
    "Uniform integers on [low, high).", shapes::given, tags::Draws, in::Private);
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options) {
  return randint_op.call(low, high, shape, options, [&] {
    return create(options, int64, [&](DType dtype, Device device) {
      Int range = 0;
      if (high <= low || __builtin_sub_overflow(high, low, &range)) {
        fail<ValueError>("[{}, {}) must hold at least one number, and fewer than 2^63.", low, high);
      }
      check_holds_exactly(low, dtype);
      check_holds_exactly(high - 1, dtype);
      const Array bits = compute::random(Distribution::Bits, shape, int64, device);
      return compute::binary(BinaryOp::Add, compute::binary(BinaryOp::Remainder, bits, range), low);
    });
  });
}

const Operation randperm_op(
    randperm, "randperm(n, *, dtype=None, device=None, requires_grad=False)",
    "The numbers below n in random order.",
    [](ShapeQuery& query) { return known(query.step.sizes("n")); }, tags::Draws, in::Top);
Tensor randperm(std::int64_t count, const TensorOptions& options) {
  return randperm_op.call(count, options, [&] {
    return create(options, int64, [&](DType dtype, Device device) {
      if (count > 0) check_holds_exactly(count - 1, dtype);
      return compute::sort(compute::random(Distribution::Bits, count, int64, device)).order;
    });
  });
}

const Operation rand_like_op(rand_like,
                             "rand_like(input, *, dtype=None, device=None, requires_grad=False)",
                             "Uniform numbers on the pattern of input.", shapes::on_pattern,
                             tags::Draws, in::Top);
Tensor rand_like(const Tensor& like, const TensorOptions& options) {
  return rand_like_op.call(like, options, [&] { return create_like(like, options, rand); });
}

const Operation randn_like_op(randn_like,
                              "randn_like(input, *, dtype=None, device=None, requires_grad=False)",
                              "Normal numbers on the pattern of input.", shapes::on_pattern,
                              tags::Draws, in::Top);
Tensor randn_like(const Tensor& like, const TensorOptions& options) {
  return randn_like_op.call(like, options, [&] { return create_like(like, options, randn); });
}

const Operation randint_like_op(
    randint_like, "randint_like(input, low, high, *, dtype=None, device=None, requires_grad=False)",
    "Uniform integers on [low, high), on the pattern of input.", shapes::on_pattern, tags::Draws,
    in::Private);
Tensor randint_like(const Tensor& like, std::int64_t low, std::int64_t high,
                    const TensorOptions& options) {
  return randint_like_op.call(like, low, high, options, [&] {
    return create_like(like, options, [&](const Shape& shape, const TensorOptions& set) {
      return randint(low, high, shape, set);
    });
  });
}

const Operation normal_op(
    normal, "normal(mean, std=1.0, size=None, *, dtype=None, device=None, requires_grad=False)",
    "Normal numbers, for tensors that broadcast, or for two numbers and a size. For sparse "
    "tensors it is mean + std * noise, by the rules of those operations.",
    normal_shape, tags::Draws, in::Top);
Tensor normal(const Operand& mean, const Operand& deviation, const std::optional<Shape>& size,
              const TensorOptions& options) {
  return normal_op.call(mean, deviation, size, options, [&] {
    if (deviation.is_number()) {
      check_setting("std", deviation.number().to_double(), 0, HUGE_VAL);
    } else {
      check_values(deviation.tensor(), 0, HUGE_VAL, "std must be at least 0");
    }
    if (!mean.is_number() || !deviation.is_number()) {
      if (size || options.dtype || options.device || options.requires_grad) {
        fail<ValueError>("a size and options are for two numbers. A tensor brings its own.");
      }
      return normal_of_tensors({mean, deviation});
    }
    if (!size) fail<ValueError>("mean and std are numbers, so it needs a size.");
    const Shape& shape = *size;
    return create(options, get_default_dtype(), [&](DType dtype, Device device) {
      if (!is_floating_point(dtype)) fail<DTypeError>("draws floating numbers, not {}.", dtype);
      return values_of(plain_normal({mean, deviation}, shape, dtype, device));
    });
  });
}

const Operation bernoulli_op(bernoulli, "bernoulli(input, p=None)",
                             "1 with the probability that each entry holds, or with p, and else 0. "
                             "It keeps a pattern and a mask.",
                             shapes::on_pattern, tags::Draws);
Tensor bernoulli(const Tensor& x, std::optional<double> p) {
  return bernoulli_op.call(x, p, [&] {
    if (p) return bernoulli_(empty_like(x), *p);
    check_floating(x);
    check_values(x, 0, 1, "the input must hold probabilities, from 0 to 1");
    const Array chances = filled(x);
    return wrap_like(with_zero_slope(compute::cast(trials(chances), x.dtype()), chances), x);
  });
}

const Operation bernoulli_in_place_op(bernoulli_, "bernoulli_(input, p=0.5)",
                                      "Sets each stored entry to 1 with probability p, else to 0.",
                                      shapes::on_pattern, tags::Writes, tags::Draws, in::Method);
Tensor bernoulli_(const Tensor& x, const Operand& p) {
  return bernoulli_in_place_op.call(x, p, [&] {
    if (p.is_number()) {
      check_setting("p", p.number().to_double(), 0, 1);
      const Array chance = compute::full({}, p.number(), float32, x.device());
      return store(x, trials(chance.broadcast(raw_values(x).shape())));
    }
    const Tensor& given = p.tensor();
    check_floating(given);
    check_values(given, 0, 1, "p must hold probabilities, from 0 to 1");
    if (!broadcasts_to(given.shape(), x.shape())) {
      fail<ShapeError>("p has shape {}, which does not broadcast to {}.", given.shape(), x.shape());
    }
    const Array chances = values_on(pattern_of(x), wrap(strided_values(given).alias()));
    return store(x, trials(chances.broadcast(raw_values(x).shape())));
  });
}

const Operation exponential_in_place_op(
    exponential_, "exponential_(input, lambd=1.0)",
    "Draws the stored entries from the exponential distribution of mean 1 / lambd.",
    shapes::on_pattern, tags::Writes, tags::Draws, in::Method);
Tensor exponential_(const Tensor& x, double rate) {
  return exponential_in_place_op.call(x, rate, [&] {
    check_floating(x);
    if (!(rate > 0)) fail<ValueError>("lambd is {}, but must be above 0.", rate);
    return store(
        x, values_of(standard_exponential(raw_values(x).shape(), x.dtype(), x.device()) / rate));
  });
}

const Operation gumbel_softmax_op(
    gumbel_softmax, "gumbel_softmax(logits, tau=1.0, hard=False, *, dim=-1)",
    "softmax((logits + Gumbel noise) / tau). With hard it is one-hot, with the same gradient.",
    shapes::of_input, Precision::Widened, tags::Draws, in::Functional);
Tensor gumbel_softmax(const Tensor& logits, const GumbelOptions& options) {
  return gumbel_softmax_op.call(logits, options, [&] {
    check_floating(logits);
    if (logits.is_sparse() && !logits.is_masked()) {
      fail<LayoutError>(
          "would fill every unstored entry of a {} tensor of shape {}. Call to_dense() first, or "
          "draw among the stored entries alone by masking it with ones_like(logits, dtype=bool).",
          logits.layout(), logits.shape());
    }
    if (!(options.tau > 0)) fail<ValueError>("tau is {}, but must be above 0.", options.tau);
    const Array scores = filled(logits);
    const Array noise =
        values_of(-log(standard_exponential(scores.shape(), logits.dtype(), logits.device())));
    Tensor soft = softmax(wrap_like((scores + noise) / options.tau, logits), options.dim);
    if (!options.hard || logits.dim() == 0 || logits.numel() == 0) return soft;
    const Int dim = wrap_dim(options.dim, logits.dim());
    const Tensor positions = reshape(arange(logits.size(dim), {.device = logits.device()}),
                                     joined(logits.size(dim), padded({}, logits.dim() - dim - 1)));
    const auto on_soft = [&](const Tensor& x) {
      return wrap(values_on(pattern_of(soft), x.get_data()));
    };
    const Tensor is_largest = on_soft(positions) == on_soft(argmax(soft, dim, true).to_dense());
    const Array values = filled(soft);
    return wrap_like(values - values.alias() + values_of(is_largest.to(soft.dtype())), soft);
  });
}

}  // namespace sievegrad
