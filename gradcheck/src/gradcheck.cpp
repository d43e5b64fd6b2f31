#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/gradcheck/gradcheck.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <cmath>

namespace sievegrad::autograd {
namespace {

using namespace detail;
using Numbers = std::vector<double>;

constexpr Int largest_jacobian = Int{1} << 26;

Numbers stored_numbers(const Tensor& x) { return x.detach().get_data().flat_values().to_vector(); }

Tensor with_numbers(const Tensor& like, const Numbers& numbers) {
  return like.with_values(tensor(numbers, {.dtype = like.dtype(), .device = like.device()}));
}

/// The dense coordinates of each stored entry.
class Locator {
 public:
  explicit Locator(const Tensor& x) : shape_(x.shape()), is_sparse_(x.is_sparse()) {
    if (!is_sparse_) return;
    positions_ = wrap(ravel(coordinates(pattern_of(x)), shape_)).to_vector<Int>();
  }

  Shape operator()(Int entry) const {
    return index_at(is_sparse_ ? positions_[entry] : entry, shape_);
  }

 private:
  Shape shape_;
  bool is_sparse_;
  std::vector<Int> positions_;
};

class Checker {
 public:
  Checker(const CheckedFunction& function, const Tensors& inputs, const GradcheckOptions& options)
      : function_(function), options_(options) {
    for (const Tensor& x : inputs) {
      if (x.requires_grad() && x.dtype() != float64) {
        fail<DTypeError>("input {} is {}, too coarse for finite differences. Use float64.",
                         leaves_.size(), x.dtype());
      }
      leaves_.push_back(x.detach().clone().requires_grad_(x.requires_grad()));
    }
    outputs_ = call(leaves_);
  }

  GradcheckReport run() {
    check_size();
    for (Int input = 0; input < std::ssize(leaves_); ++input) {
      if (leaves_[input].requires_grad()) check_input(input);
    }
    if (!report_ && options_.raise_exception) fail<GradcheckError>("{}", to_string(report_));
    return report_;
  }

 private:
  Tensors call(const Tensors& arguments) const {
    const ErrorScope users_code("");
    return function_(arguments);
  }

  static Int checked_entries(const Tensor& output) {
    return is_floating_point(output.dtype()) ? output.nnz() : 0;
  }

  void check_size() const {
    Int columns = 0;
    Int rows = 0;
    for (const Tensor& x : leaves_) columns += x.requires_grad() ? x.nnz() : 0;
    for (const Tensor& y : outputs_) rows += checked_entries(y);
    if (rows == 0 || columns == 0) {
      fail<ValueError>(
          "there is nothing to check: the inputs that require grad store {} entries, and the "
          "floating outputs {}.",
          columns, rows);
    }
    if (rows > largest_jacobian / columns) {
      fail<ValueError>(
          "a Jacobian of {} by {} is above the limit of {} entries. Check a smaller case.", rows,
          columns, largest_jacobian);
    }
  }

  /// Row r is the gradient of the output's r-th stored entry.
  std::vector<Numbers> analytical(const Tensor& output, const Tensor& leaf) const {
    std::vector<Numbers> rows(checked_entries(output), Numbers(leaf.nnz()));
    Numbers seed(output.nnz());
    for (std::size_t row = 0; row < rows.size() && output.requires_grad(); ++row) {
      seed[row] = 1;
      const Tensor gradient = grad({output}, {leaf},
                                   {.grad_outputs = {with_numbers(output, seed)},
                                    .retain_graph = true,
                                    .allow_unused = true})[0];
      seed[row] = 0;
      if (gradient.defined())
        rows[row] = stored_numbers(wrap(values_on(pattern_of(leaf), gradient.get_data())));
    }
    return rows;
  }

  /// The outputs, on their unperturbed patterns, with one input replaced by `numbers`.
  std::vector<Numbers> evaluate(Int input, const Numbers& numbers) const {
    Tensors arguments = leaves_;
    arguments[input] = with_numbers(leaves_[input], numbers).requires_grad_();
    const Tensors results = call(arguments);
    std::vector<Numbers> values;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (results.size() != outputs_.size() || results[i].shape() != outputs_[i].shape()) {
        fail<ValueError>("the outputs' count or shapes change with the values of input {}.", input);
      }
      values.push_back(
          stored_numbers(wrap(values_on(pattern_of(outputs_[i]), results[i].detach().get_data()))));
    }
    return values;
  }

  void check_input(Int input) {
    const Tensor& leaf = leaves_[input];
    const Locator locate(leaf);
    std::vector<std::vector<Numbers>> jacobians;
    std::vector<Locator> output_locators;
    for (const Tensor& output : outputs_) {
      jacobians.push_back(analytical(output, leaf));
      output_locators.emplace_back(output);
    }
    Numbers numbers = stored_numbers(leaf);
    for (Int entry = 0; entry < leaf.nnz(); ++entry) {
      const double centre = numbers[entry];
      const double step = options_.eps * std::max(1.0, std::abs(centre));
      numbers[entry] = centre + step;
      const std::vector<Numbers> above = evaluate(input, numbers);
      numbers[entry] = centre - step;
      const std::vector<Numbers> below = evaluate(input, numbers);
      numbers[entry] = centre;

      double worst = 0;
      GradcheckFailure failure;
      for (Int output = 0; output < std::ssize(outputs_); ++output) {
        for (Int row = 0; row < std::ssize(jacobians[output]); ++row, ++report_.checked) {
          const double numerical = (above[output][row] - below[output][row]) / (2 * step);
          const double given = jacobians[output][row][entry];
          const double excess =
              std::abs(given - numerical) - options_.atol - options_.rtol * std::abs(numerical);
          if (excess <= worst) continue;
          worst = std::isnan(excess) ? INFINITY : excess;
          failure = {input, locate(entry), output, output_locators[output](row), given, numerical};
        }
      }
      if (worst > 0) report_.failures.push_back(failure);
    }
  }

  const CheckedFunction& function_;
  GradcheckOptions options_;
  Tensors leaves_;
  Tensors outputs_;
  GradcheckReport report_;
};

Tensors tracked(const Tensors& tensors) {
  Tensors kept;
  std::copy_if(tensors.begin(), tensors.end(), std::back_inserter(kept),
               [](const Tensor& x) { return x.requires_grad(); });
  return kept;
}

}  // namespace

std::string to_string(const GradcheckReport& report) {
  if (report) return fmt::format("all {} derivatives agree.", report.checked);
  constexpr std::size_t most_shown = 5;
  std::string text = fmt::format("wrong derivatives for {} input {}:", report.failures.size(),
                                 report.failures.size() == 1 ? "entry" : "entries");
  for (std::size_t i = 0; i < std::min(most_shown, report.failures.size()); ++i) {
    const GradcheckFailure& at = report.failures[i];
    text += fmt::format("\n  input {} at {}, output {} at {}: analytical {:.9g}, numerical {:.9g}",
                        at.input, to_string(at.index), at.output, to_string(at.output_index),
                        at.analytical, at.numerical);
  }
  return report.failures.size() > most_shown ? text + "\n  ..." : text;
}

GradcheckReport gradcheck(const CheckedFunction& function, const Tensors& inputs,
                          const GradcheckOptions& options) {
  const ErrorScope scope("gradcheck");
  if (!(options.eps > 0 && options.atol >= 0 && options.rtol >= 0)) {
    fail<ValueError>("eps must be above 0, and atol and rtol at least 0.");
  }
  const GradModeGuard recording(true);
  return Checker(function, inputs, options).run();
}

GradcheckReport gradgradcheck(const CheckedFunction& function, const Tensors& inputs,
                              const GradcheckOptions& options) {
  const GradModeGuard recording(true);
  const Tensors outputs = tracked(function(inputs));
  const ErrorScope scope("gradgradcheck");
  Tensors extended = inputs;
  for (const Tensor& output : outputs) {
    // A key of its own, so that checking leaves the user's random numbers alone.
    const Array weights = compute::random(Distribution::Normal, {.stream = extended.size()},
                                          raw_values(output).shape(), float64, output.device());
    extended.push_back(wrap(weights, pattern_of(output)).requires_grad_());
  }
  const auto gradient = [&](const Tensors& all) {
    const auto split = all.begin() + std::ssize(inputs);
    const Tensors arguments(all.begin(), split);
    const Tensors variables = tracked(arguments);
    Tensors grads = grad(
        tracked(function(arguments)), variables,
        {.grad_outputs = Tensors(split, all.end()), .create_graph = true, .allow_unused = true});
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined()) grads[i] = zeros_like(variables[i]);
    }
    return grads;
  };
  return gradcheck(gradient, extended, options);
}

}  // namespace sievegrad::autograd
