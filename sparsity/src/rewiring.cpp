#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/distributed/detail/replicas.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/nn/detail/settings.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/sampling.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparsity/rewiring.h>

#include "groups.h"
#include "unstored.h"

namespace sievegrad {

using namespace detail;

const Pattern& detail::rewirable_pattern(const Tensor& weight) {
  const Pattern& pattern = sparse_pattern(weight);
  check_has_values(weight.device());
  if (pattern.form().dense_dim > 0) {
    fail<LayoutError>(
        "takes a weight of scalars or blocks, but received {} of shape {} with {} dense "
        "dimensions. Convert it with to_sparse().",
        weight.layout(), weight.shape(), weight.dense_dim());
  }
  return pattern;
}

Array detail::magnitudes(const Array& values) {
  const DType dtype =
      is_floating_point(values.dtype()) ? accumulation_dtype(values.dtype()) : int64;
  return compute::unary(UnaryOp::Abs,
                        compute::cast(compute::reshape(values, values.numel()), dtype));
}

Array detail::cell_magnitudes(const Array& values) {
  if (values.rank() == 1) return magnitudes(values);
  const Shape table{values.size(0), product(values.shape(), 1, values.rank())};
  return compute::reshape(
      compute::reduce(ReduceOp::Sum, compute::reshape(magnitudes(values), table), 1), table[0]);
}

Int detail::cell_count(const Pattern& pattern) { return checked_numel(pattern.form().grid()); }

Array detail::dropped_positions(const Pattern& pattern, const Tensor& drop) {
  if (drop.dim() != 1) fail<ShapeError>("drop has shape {}, but must be a vector.", drop.shape());
  const Array positions = copy_indices(strided_values(drop), "drop");
  check_index_range(positions, pattern.stored(), "drop");
  return distinct(positions);
}

void detail::check_unstored_count(const Tensor& weight, Int count) {
  const Pattern& pattern = rewirable_pattern(weight);
  const Int unstored = cell_count(pattern) - pattern.stored();
  if (count < 0 || count > unstored) {
    fail<ValueError>("cannot pick {} of the {} unstored {}.", count, unstored, cells_name(pattern));
  }
}

Tensor detail::coordinate_tensor(const Array& keys, const Pattern& pattern) {
  return wrap(stacked(cells_of(keys, pattern.form())));
}

namespace {

/// The cells of `form` in which `x` has the largest sums of magnitudes.
Pattern largest_cells(const Tensor& x, const Form& form, Int count) {
  const Array sizes = magnitudes(values_of(x));
  if (!x.is_sparse() && !form.has_blocks()) {
    const Array kept = keys_of(unravel(compute::top_k(sizes, count), x.shape()), form);
    return pattern_from_keys(compute::sort(kept).keys, form);
  }
  const Placement all = place_cells(locate(entries_of(x).at, form).keys, form);
  const Array scores = prim::segment_sum(sizes, all.destinations);
  const Array kept = compute::top_k(scores, std::min(count, scores.size(0)));
  return pattern_from_keys(compute::gather(keys(all.pattern), kept), form);
}

/// How many cells `largest_cells` gives. Unset where the positions of `x` decide that.
std::optional<Int> kept_count(const Tensor& x, const Form& form, Int count) {
  if (!x.is_sparse()) return count;
  const Pattern& own = pattern_of(x);
  if (!own.count() || (form.has_blocks() && !same_cells(own.form(), form))) return {};
  return std::min(count, own.entries() / std::max<Int>(form.cell_size(), 1));
}

Tensor two_of_four(const Tensor& x, double sparsity, const sparsity::PruneOptions& options) {
  check_semi_structured_request(x.shape(), 1 - sparsity, options.blocksize);
  const Array scores = compute::reshape(magnitudes(values_on({}, x.detach())), x.shape());
  const Pattern pattern =
      options.transposable ? largest_in_tiles(scores) : largest_in_groups(scores);
  return wrap(values_on(pattern, x), pattern);
}

/// The positions in the values that stay.
Array survivors(const Pattern& pattern, const Tensor& drop) {
  if (!drop.defined()) return compute::iota(pattern.stored(), pattern.device());
  const Array positions = dropped_positions(pattern, drop);
  const Array stays = compute::full(pattern.stored(), true, boolean, pattern.device());
  compute::scatter_into(compute::zeros(positions.shape(), boolean, pattern.device()), positions,
                        stays);
  return compute::nonzero(stays);
}

Array grown_keys(const Pattern& pattern, const Tensor& grow) {
  if (!grow.defined()) return compute::empty(0, int64, pattern.device());
  const Shape shape = pattern.form().grid();
  if (grow.dim() != 2 || grow.size(0) != shape.size()) {
    fail<ShapeError>("grow has shape {}, but must be [{}, count]: a row for each dimension.",
                     grow.shape(), shape.size());
  }
  const Coordinates at = unstacked(copy_indices(strided_values(grow), "grow"));
  for (Int d = 0; d < shape.size(); ++d)
    check_index_range(at.along[d], shape[d], fmt::format("grow[{}]", d));
  return keys_of(at, pattern.form());
}

void check_no_repeats(const Array& sorted_keys, const Pattern& pattern) {
  const Array repeats =
      compute::nonzero(compute::compare(CompareOp::Equal, run_starts(sorted_keys), false));
  if (repeats.size(0) == 0) return;
  const Array key = compute::gather(sorted_keys, repeats.sliced(0, 0, 1));
  fail<ValueError>("cannot grow the {} {}: it stays stored, or is given twice.",
                   pattern.form().has_blocks() ? "block" : "entry",
                   Shape(coordinate_tensor(key, pattern).to_vector<Int>()));
}

}  // namespace

Tensor sparsity::prune(const Tensor& x, double sparsity, const PruneOptions& options) {
  return enter("prune", {x}, [&] {
    check_fraction("the sparsity", sparsity);
    if (options.layout == sparse_semi_structured) return two_of_four(x, sparsity, options);
    if (options.transposable)
      fail<ValueError>("transposable is for {}. Leave it out.", sparse_semi_structured);
    const Form form =
        requested_form(options.layout.value_or(x.dim() == 2 ? sparse_csr : sparse_coo), x.shape(),
                       options.blocksize);
    const auto wanted = static_cast<Int>(
        std::round((1 - sparsity) * static_cast<long double>(checked_numel(form.grid()))));
    const Pattern pattern = pattern_on(x.device(), form, kept_count(x, form, wanted),
                                       [&] { return largest_cells(x.detach(), form, wanted); });
    return wrap(values_on(pattern, x), pattern);
  });
}

Tensor sparsity::smallest_entries(const Tensor& weight, std::int64_t count) {
  return enter("smallest_entries", {weight}, [&] {
    const Pattern& pattern = rewirable_pattern(weight);
    if (count < 0 || count > pattern.stored()) {
      fail<ValueError>("cannot pick {} of the {} stored {}.", count, pattern.stored(),
                       cells_name(pattern));
    }
    const Array sizes = cell_magnitudes(values_of(weight));
    return wrap(compute::top_k(compute::unary(UnaryOp::Neg, sizes), count));
  });
}

Tensor sparsity::random_unstored(const Tensor& weight, std::int64_t count) {
  return enter("random_unstored", {weight}, [&] {
    check_unstored_count(weight, count);
    const CommonDraws common(weight);
    const Pattern& pattern = pattern_of(weight);
    return coordinate_tensor(sample_free_keys(keys(pattern), cell_count(pattern), count), pattern);
  });
}

Tensor sparsity::random_replacements(const Tensor& weight, const Tensor& drop) {
  return enter("random_replacements", {weight, drop}, [&] {
    const Pattern& pattern = rewirable_pattern(weight);
    const Array dropped = dropped_positions(pattern, drop);
    if (!pattern.form().is_semi_structured()) return random_unstored(weight, dropped.size(0));
    const CommonDraws common(weight);
    const auto draw = [](const Array& keys) {
      return compute::random(detail::Distribution::Bits, keys.shape(), int64, keys.device());
    };
    return coordinate_tensor(keys_within_groups(pattern, dropped, draw), pattern);
  });
}

void sparsity::rewire(const Tensor& weight, const Tensor& drop, const Tensor& grow,
                      const Tensor& grown_values) {
  const auto given = [&](const Tensor& x) { return Input(x.defined() ? x : weight); };
  enter("rewire", {weight, given(drop), given(grow), given(grown_values)}, [&] {
    const Pattern& pattern = rewirable_pattern(weight);
    const Array kept = survivors(pattern, drop);
    const Array added = grown_keys(pattern, grow);
    const Shape fresh_shape = joined(added.shape(), pattern.form().cell());
    const Array fresh = grown_values.defined()
                            ? compute::cast(strided_values(grown_values), weight.dtype())
                            : compute::zeros(fresh_shape, weight.dtype(), weight.device());
    if (fresh.shape() != fresh_shape) {
      fail<ShapeError>("{} {} grow, but their values have shape {}, not {}.", added.size(0),
                       cells_name(pattern), fresh.shape(), fresh_shape);
    }
    const compute::Sorted merged =
        compute::sort(compute::concat({compute::gather(keys(pattern), kept), added}, 0));
    check_no_repeats(merged.keys, pattern);
    const Array values = compute::concat({compute::gather(values_of(weight), kept), fresh}, 0);
    const auto build = pattern.form().is_semi_structured() ? grouped_pattern : pattern_from_keys;
    weight.set_data(
        wrap(compute::gather(values, merged.order), build(merged.keys, pattern.form())));
    return weight;
  });
}

}  // namespace sievegrad
