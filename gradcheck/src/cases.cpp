#include <sievegrad/core/detail/fail.h>
#include <sievegrad/gradcheck/cases.h>
#include <sievegrad/io/matrix.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/generator.h>
#include <sievegrad/kernels/runtime.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/semi_structured.h>

#include "stages.h"

namespace sievegrad::detail::runner {
namespace {

using namespace autograd;
using Names = std::vector<std::string>;

bool lists(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

std::string layout_name(const Tensor& x) {
  const std::string name =
      x.is_sparse() ? to_string(x.layout()).substr(std::size("sparse")) : "strided";
  return !x.is_masked() ? name : x.is_sparse() ? "masked-" + name : "masked";
}

/// A plan that does not suit a case, as opposed to a case that fails.
struct Unsuitable : ValueError {
  using ValueError::ValueError;
};

/// The first input that requires grad, or null.
Tensor* subject_of(GradcheckCase& made) {
  const auto found = std::ranges::find_if(made.inputs, &Tensor::requires_grad);
  return found == made.inputs.end() ? nullptr : &*found;
}

/// With the first two entries of each group.
Tensor first_two_of_four(const Tensor& x) {
  if (x.dim() != 2 || x.size(1) % 4 != 0) {
    fail<Unsuitable>(
        "semi_structured needs a matrix whose columns are a multiple of 4, not the shape {}.",
        x.shape());
  }
  const Pattern pattern = largest_in_groups(compute::cast(occupied(x), int8));
  return wrap(values_on(pattern, x), pattern);
}

/// The masked layouts hide what a sparse `x` does not store, and every fifth entry of the rest.
Tensor in_layout(const Tensor& x, const std::string& name) {
  if (name == layout_name(x)) return x;
  if (x.dim() < 2 && name != "strided" && name != "coo" && name != "masked") {
    fail<Unsuitable>("an input of shape {} cannot have the layout {}.", x.shape(), name);
  }
  if (name.starts_with("masked")) {
    const Tensor kept = remainder(arange(x.nnz(), {.device = x.device()}), 5) != 4;
    const Tensor hidden = masked::masked_tensor(x, x.with_values(kept));
    return name == "masked" ? hidden.to_dense() : hidden.to_sparse_csr();
  }
  const Tensor plain = x.get_data();
  if (name == "strided") return plain.to_dense();
  if (name == "coo") return plain.to_sparse_coo();
  if (name == "semi_structured") return first_two_of_four(plain);
  if (name == "csr" || name == "csc")
    return plain.to_sparse(name == "csr" ? sparse_csr : sparse_csc);
  const Shape block{x.size(-2) % 2 == 0 ? 2 : 1, x.size(-1) % 2 == 0 ? 2 : 1};
  return plain.to_sparse(name == "bsr" ? sparse_bsr : sparse_bsc, {block, 0});
}

/// An empty name stands for the layout in which the case is made.
Names layouts_for(const NamedCase& entry, const CasePlan& plan, const Tensor& matrix) {
  if (entry.layouts.empty()) return plan.layouts.empty() ? Names{""} : plan.layouts;
  // A large matrix is made dense only on request.
  constexpr std::int64_t most_dense = 1 << 22;
  const bool is_large = matrix.defined() && matrix.numel() > std::max(most_dense, 4 * matrix.nnz());
  Names layouts = entry.layouts;
  std::erase_if(layouts, [&](const std::string& name) {
    return plan.layouts.empty()
               ? is_large && (name == "strided" || name == "masked" || name == "semi_structured")
               : !lists(plan.layouts, name);
  });
  return layouts;
}

/// Each value changes by about a percent of its size, or of 1 if it is smaller.
Tensor jittered(const Tensor& x) {
  const Tensor values = x.flat_values();
  return x.with_values(values + 0.01 * (abs(values) + 1) * (0.5 + rand_like(values)));
}

CaseOutcome run_case(const NamedCase& entry, const std::string& layout, int order,
                     const CasePlan& plan, const Tensor& matrix) {
  CaseOutcome outcome{entry.name, layout.empty() ? "own" : layout, order};
  try {
    GradcheckCase made = prepared(entry, layout, order, plan, matrix);
    if (layout.empty() && subject_of(made) != nullptr)
      outcome.layout = layout_name(*subject_of(made));
    const GradcheckReport report = order == 1
                                       ? gradcheck(made.function, made.inputs, made.options)
                                       : gradgradcheck(made.function, made.inputs, made.options);
    outcome.verdict = report.verdict;
    outcome.is_accepted = static_cast<bool>(report);
    outcome.summary = to_string(report);
    outcome.failures = report.failures;
    outcome.doubts = report.doubts;
    const bool is_worth_a_picture = report.verdict != Verdict::Passed ||
                                    (matrix.defined() && plan.names.size() == 1 && order == 1);
    if (plan.wants_pictures && is_worth_a_picture) outcome.html = html_pictures(report);
  } catch (const Unsuitable&) {
    throw;
  } catch (const std::exception& error) {
    outcome.summary = error.what();
  }
  return outcome;
}

}  // namespace

Names gradcheck_layouts() {
  return {"strided", "coo", "csr", "csc", "bsr", "bsc", "semi_structured", "masked", "masked-csr"};
}

NamedCase named_case(std::string name, std::function<GradcheckCase()> make) {
  return {std::move(name), [make = std::move(make)](const Tensor& matrix) {
            GradcheckCase made = make();
            if (!matrix.defined() || subject_of(made) == nullptr) return made;
            Tensor& first = *subject_of(made);
            first =
                in_layout(matrix.to(first.dtype()), layout_name(first)).detach().requires_grad_();
            return made;
          }};
}

GradcheckCase prepared(const NamedCase& entry, const std::string& layout, int order,
                       const CasePlan& plan, const Tensor& matrix) {
  manual_seed(plan.seed);
  GradcheckCase made = entry.make(matrix);
  const Tensor* subject = subject_of(made);
  const bool jumps = entry.jumps_from_order > 0 && order >= entry.jumps_from_order;
  for (Tensor& x : made.inputs) {
    const bool converts = !layout.empty() && (&x == subject || x.is_sparse());
    const Tensor converted = converts ? in_layout(x.detach(), layout) : x.detach();
    x = (jumps ? jittered(converted) : converted).to(plan.device).requires_grad_(x.requires_grad());
  }
  GradcheckOptions& options = made.options;
  options.raise_exception = false;
  options.allow_undecided = options.allow_undecided || plan.allow_undecided;
  options.atol = plan.atol.value_or(options.atol);
  if (plan.rtol) options.rtol = plan.rtol;
  if (plan.fast_mode) options.fast_mode = plan.fast_mode;
  if (plan.seed != 0) options.seed = plan.seed;
  return made;
}

std::string tally(const std::vector<CaseOutcome>& outcomes) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(outcomes, verdict, &CaseOutcome::verdict);
  };
  return fmt::format("{} passed, {} failed, {} undecided", count(Verdict::Passed),
                     count(Verdict::Failed), count(Verdict::Undecided));
}

std::vector<CaseOutcome> run_cases(const std::vector<NamedCase>& cases, const CasePlan& plan) {
  for (const std::string& name : plan.names) {
    if (std::ranges::find(cases, name, &NamedCase::name) != cases.end()) continue;
    fail<ValueError>("there is no case '{}'. See --list.", name);
  }
  for (const std::string& name : plan.layouts) {
    if (!lists(gradcheck_layouts(), name)) fail<ValueError>("there is no layout '{}'.", name);
  }
  if (plan.threads > 0) set_num_threads(plan.threads);
  zeros(1, {.device = plan.device});  // A missing device is bad input, and no case's failure.
  const Tensor matrix =
      plan.matrix ? io::read_matrix(*plan.matrix, {sparse_coo, float64}) : Tensor();
  if (plan.matrix && matrix.nnz() == 0)
    fail<ValueError>("{} stores no entries, so there is nothing to check.", plan.matrix->string());
  std::vector<CaseOutcome> outcomes;
  for (const NamedCase& entry : cases) {
    if (!plan.names.empty() && !lists(plan.names, entry.name)) continue;
    for (const std::string& layout : layouts_for(entry, plan, matrix)) {
      try {
        outcomes.push_back(run_case(entry, layout, 1, plan, matrix));
      } catch (const Unsuitable&) {
        // Most shapes cannot be 2:4, which matters only to those who ask for it.
        if (layout == "semi_structured" && plan.layouts.empty()) continue;
        throw;
      }
      if (plan.second_order) outcomes.push_back(run_case(entry, layout, 2, plan, matrix));
    }
  }
  if (outcomes.empty())
    fail<ValueError>(
        "there is nothing to check: no chosen case takes a chosen layout, or a matrix this large.");
  return outcomes;
}

}  // namespace sievegrad::detail::runner
