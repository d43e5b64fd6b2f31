#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sievegrad/kernels/detail/compute_blocks.h>
#include <sievegrad/kernels/detail/coordinate_search.h>
#include <sievegrad/kernels/detail/tuning_table.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/tuning.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/matmul.h>

#include <chrono>
#include <ranges>

namespace sievegrad {
namespace {

using namespace detail;

/// Numbers from -2 to 2. Their sums are exact in any order, so right results are equal.
Array small_whole_numbers(const Shape& shape, const Array& like, std::uint64_t stream) {
  const Array draws =
      compute::random(Distribution::Uniform, {0, stream}, shape, float32, like.device());
  const Array whole = compute::cast(compute::binary(BinaryOp::Mul, draws, 5), int32);
  return compute::cast(compute::binary(BinaryOp::Sub, whole, 2), like.dtype());
}

/// One kernel on its operands, and the same result by way of the CSR kernels.
struct TuningJob {
  std::string name;
  BlockProblem problem;
  std::function<Array(Tuning)> run;
  std::function<Array()> expected;
};

/// The route on which a CSR matrix is not expanded.
constexpr std::array<Int, 1> by_entries{0};

TuningJob spmm_job(const std::string& name, const Pattern& pattern, const Array& blocks,
                   const Array& x) {
  if (!pattern.form().has_blocks()) {
    const auto run = [=](Tuning tuning) { return compute::spmm(pattern, blocks, x, {}, tuning); };
    return {name, compute::unstructured_problem(BlockKernel::Spmm, pattern, x), run,
            [=] { return run(by_entries); }};
  }
  return {name, compute::block_problem(BlockKernel::Spmm, pattern, x),
          [=](Tuning tuning) {
            Array y = compute::empty_in_order_of(x, pattern.rows());
            compute::block_spmm_into(pattern, blocks, x, {}, {}, y, tuning);
            return y;
          },
          [=] {
            const auto [matrix, order] = matrix_plan(pattern);
            const Array flat = compute::reshape(blocks, blocks.numel());
            return compute::spmm(matrix,
                                 order.defined() ? compute::gather(flat, order.sources()) : flat, x,
                                 {}, by_entries);
          }};
}

TuningJob sddmm_job(const Pattern& pattern, const Array& u, const Array& v) {
  if (!pattern.form().has_blocks()) {
    // The kernels take a CSC matrix as its transpose.
    if (pattern.by_column()) return sddmm_job(pattern.transposed(), v, u);
    const auto run = [=](Tuning tuning) { return compute::sddmm(pattern, u, v, tuning); };
    return {"weight_gradient", compute::unstructured_problem(BlockKernel::Sddmm, pattern, v), run,
            [=] { return run(by_entries); }};
  }
  return {"weight_gradient", compute::block_problem(BlockKernel::Sddmm, pattern, v),
          [=](Tuning tuning) { return compute::block_sddmm(pattern, u, v, tuning); },
          [=] {
            const auto [matrix, order] = matrix_plan(pattern);
            Array dots = compute::sddmm(matrix, u, v, by_entries);
            if (order.defined()) dots = compute::scatter(dots, order.sources(), dots.numel());
            return compute::reshape(dots, pattern.values_shape());
          }};
}

std::array<TuningJob, 3> jobs_for(const Tensor& weight, const TuneOptions& options) {
  const Array& values = values_of(weight);
  // A pattern of its own, so that the plans of the checks do not stay with the weight.
  const bool has_blocks = runs_on_blocks(pattern_of(weight), weight.dtype());
  const Pattern given = has_blocks ? pattern_of(weight) : matrix_plan(pattern_of(weight)).matrix;
  const Pattern pattern =
      pattern_from_rows(given.structure().offsets, given.structure().indices, given.form());
  const auto drawn = [&](const Shape& shape, bool column_major, std::uint64_t stream) {
    if (!column_major) return small_whole_numbers(shape, values, stream);
    Shape swapped = shape;
    std::swap(swapped[shape.size() - 1], swapped[shape.size() - 2]);
    return small_whole_numbers(swapped, values, stream).transposed();
  };
  const bool by_columns = has_blocks && compute::has_column_major_blocks(values);
  const bool is_linear = options.product == TunedProduct::Linear;
  const Array blocks = drawn(pattern.values_shape(), by_columns, 0);
  const Array x = drawn({pattern.columns(), options.batch}, is_linear, 1);
  const Array dy = drawn({pattern.rows(), options.batch}, is_linear, 2);
  return {spmm_job("forward", pattern, blocks, x),
          spmm_job("input_gradient", pattern.transposed(),
                   has_blocks ? blocks.transposed() : blocks, dy),
          by_columns ? sddmm_job(pattern.transposed(), x, dy) : sddmm_job(pattern, dy, x)};
}

void check_start(const TuneOptions& options, const std::array<TuningJob, 3>& jobs,
                 Backend& kernels) {
  std::map<std::string, std::vector<Int>> known;
  for (const TuningJob& job : jobs) {
    for (const KernelParameter& p : kernels.parameters(job.problem)) known[p.name] = p.choices;
  }
  for (const auto& [name, value] : options.start) {
    if (!known.contains(name)) {
      fail<ValueError>("there is no parameter '{}' to start from. These kernels have {}.", name,
                       fmt::format("{}", fmt::join(std::views::keys(known), ", ")));
    }
    if (std::ranges::count(known[name], value) == 0) {
      fail<ValueError>("{} cannot start from {}. Its choices are {}.", name, value,
                       fmt::format("{}", fmt::join(known[name], ", ")));
    }
  }
}

TunedKernel tune_job(const TuningJob& job, Device device, const TuneOptions& options) {
  using Clock = std::chrono::steady_clock;
  Backend& kernels = backend(device);
  const std::vector<KernelParameter> parameters = kernels.parameters(job.problem);
  std::vector<Int> start;
  for (const KernelParameter& parameter : parameters) {
    const auto given = options.start.find(parameter.name);
    const bool applies =
        given != options.start.end() && std::ranges::count(parameter.choices, given->second) > 0;
    start.push_back(applies ? given->second : parameter.usual);
  }
  const auto now = [&] {
    kernels.synchronize();
    return Clock::now();
  };
  const Array expected = job.expected();
  const Trials trials{
      .seconds =
          [&](Tuning tuning) {
            const Clock::time_point begin = now();
            job.run(tuning);
            return std::chrono::duration<double>(now() - begin).count();
          },
      .is_right =
          [&](Tuning tuning) {
            const Array result = job.run(tuning);
            const Int wrong =
                compute::count(compute::compare(CompareOp::NotEqual, result, expected)).value_or(0);
            // The next candidate may get this memory, and must not find the answer in it.
            compute::fill_into(0.5, result);
            return wrong == 0;
          }};
  const SearchResult found = coordinate_search(parameters, start, trials, options.seconds);
  if (options.store) store_tuning(kernels, job.problem, found.best);

  TunedKernel result{job.name,           kernels.hardware(),  {},
                     found.best_seconds, found.usual_seconds, found.start_seconds,
                     found.end_seconds,  found.checked,       found.rejected};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    result.parameters[parameters[i].name] = found.best[i];
  }
  return result;
}

}  // namespace

bool is_tunable(const Tensor& weight) {
  if (weight.dim() != 2 || weight.is_masked() || !weight.is_sparse()) return false;
  const bool has_routes = compute::properties(weight.device()).has_routes &&
                          is_floating_point(weight.dtype()) &&
                          weight.layout() != sparse_semi_structured;
  return (has_routes || runs_on_blocks(pattern_of(weight), weight.dtype())) && weight.nnz() > 0;
}

std::vector<TunedKernel> tune(const Tensor& weight, const TuneOptions& options) {
  const ErrorScope scope("tune");
  check_has_values(weight.device());
  if (!is_tunable(weight) && (!weight.blocksize() || weight.dim() != 2 || weight.is_masked())) {
    fail<LayoutError>(
        "takes a BSR or BSC matrix that has no mask, or on a GPU also CSR, CSC or COO, but "
        "received a {} tensor of shape {}. Convert it with to_sparse().",
        weight.layout(), weight.shape());
  }
  if (weight.nnz() == 0) fail<LayoutError>("the matrix stores no block. Lower its sparsity.");
  check_floating(weight);
  if (!is_tunable(weight)) {
    fail<ValueError>(
        "on {}, blocks of {} in {} run on the CSR kernels, which have nothing to tune. Use larger "
        "blocks, such as 16 x 16.",
        weight.device(), pattern_of(weight).form().blocksize, weight.dtype());
  }
  if (options.batch < 1)
    fail<ValueError>("the batch is {}, but must be at least 1.", options.batch);
  if (!(options.seconds > 0))
    fail<ValueError>("seconds is {}, but must be above 0.", options.seconds);
  const std::array<TuningJob, 3> jobs = jobs_for(weight, options);
  check_start(options, jobs, backend(weight.device()));
  std::vector<TunedKernel> results;
  results.reserve(jobs.size());
  for (const TuningJob& job : jobs) results.push_back(tune_job(job, weight.device(), options));
  return results;
}

std::string tuning_table_path() { return detail::tuning_file().string(); }

}  // namespace sievegrad
