#include "inputs.h"

#include <map>
#include <random>

#include "support/checks.h"

namespace sievegrad::test {
namespace {

using Int = std::int64_t;
using naive::Plain;
using naive::Sizes;

/// Odd multiples of 1/64 below 4, which every floating dtype holds exactly. None is drawn twice.
class Values {
 public:
  explicit Values(unsigned seed) : random_(seed) {}

  double draw(Range range) {
    const int choices = range == Range::BelowOne ? 28 : 96;
    if (used_.size() >= choices / 2U) used_.clear();
    int pick = 0;
    do {
      pick = static_cast<int>(random_() % choices);
    } while (std::count(used_.begin(), used_.end(), pick) > 0);
    used_.push_back(pick);
    const double magnitude = (2 * pick + 5) / 64.0;
    return range == Range::Signed && flip() ? -magnitude : magnitude;
  }
  bool flip() { return random_() % 2 == 0; }

 private:
  std::mt19937 random_;
  std::vector<int> used_;
};

struct Storage {
  Layout layout;
  Int dense_dim = 0;
  DType index_dtype = int64;
  bool is_transposed = false;  ///< For 2:4.

  bool has_blocks() const { return layout == sparse_bsr || layout == sparse_bsc; }
  bool by_column() const { return layout == sparse_csc || layout == sparse_bsc; }
  bool suits(const InputSpec& spec) const {
    const Sizes& shape = spec.shape;
    if (layout == sparse_semi_structured) {
      return shape.size() == 2 && shape[is_transposed ? 0 : 1] % 4 == 0 &&
             spec.fill != Fill::Nothing && spec.fill != Fill::Full;
    }
    return spec.fill != Fill::TwoOfFour &&
           std::ssize(shape) >= dense_dim + (layout == sparse_coo ? 1 : 2);
  }

  /// The extent of what is stored together, along each dimension.
  Sizes cell(const Sizes& shape) const {
    Sizes extents = shape;
    const Int sparse_end = std::ssize(shape) - dense_dim;
    for (Int d = 0; d < sparse_end; ++d) {
      const bool is_blocked = has_blocks() && d >= sparse_end - 2;
      extents[d] = !is_blocked                                ? 1
                   : shape[d] % 2 == 0                        ? 2
                   : shape[d] % 3 == 0 && d == sparse_end - 1 ? 3
                                                              : 1;
    }
    return extents;
  }
};

const std::vector<Storage> storages{{sparse_coo},
                                    {sparse_csr, 0, int32},
                                    {sparse_bsc},
                                    {sparse_coo, 1, int32},
                                    {sparse_csc},
                                    {sparse_bsr},
                                    {sparse_csr, 1},
                                    {sparse_semi_structured},
                                    {sparse_semi_structured, 0, int64, true}};

/// The six pairs of positions in a group of four.
constexpr std::array<std::array<Int, 2>, 6> pairs{{{1, 3}, {0, 1}, {1, 2}, {0, 3}, {2, 3}, {0, 2}}};

Plain two_of_four_input(const InputSpec& spec, bool is_transposed, Values& values) {
  const Int shift = (values.flip() ? 1 : 0) + (values.flip() ? 2 : 0);
  std::vector<bool> stored;
  Plain x = naive::generate(spec.shape, [&](Sizes at) {
    if (is_transposed) std::swap(at[0], at[1]);
    stored.push_back(std::ranges::count(pairs[(shift + at[0] + at[1] / 4) % 6], at[1] % 4) > 0);
    const bool is_zero = !stored.back() || (spec.fill == Fill::StoredZeros && values.flip());
    return is_zero ? 0 : values.draw(spec.range);
  });
  x.stored = stored;
  return x;
}

Tensor two_of_four_tensor(const Plain& x, bool is_transposed, DType dtype) {
  const Int rows = x.shape[is_transposed ? 1 : 0];
  const Int columns = x.shape[is_transposed ? 0 : 1];
  const Int pitch = (columns + 7) / 8;
  std::vector<std::uint8_t> positions(rows * pitch);
  std::vector<double> values;
  for (Int i = 0; i < rows; ++i) {
    for (Int j = 0, k = 0; j < columns; ++j) {
      const Int at = is_transposed ? j * rows + i : i * columns + j;
      if (!x.stored[at]) continue;
      positions[i * pitch + k / 4] |= j % 4 << 2 * (k % 4);
      values.push_back(x.numbers[at]);
      ++k;
    }
  }
  const Tensor packed = from_host(positions.data(), {rows, pitch}, uint8, on_device(uint8));
  return from_parts({sparse_semi_structured, x.shape},
                    {is_transposed ? packed.t() : packed,
                     from_host(values.data(), std::ssize(values), float64, on_device(dtype))});
}

Plain plain_input(const InputSpec& spec, const Storage& storage, Values& values) {
  if (storage.layout == sparse_semi_structured)
    return two_of_four_input(spec, storage.is_transposed, values);
  const Sizes cell = storage.cell(spec.shape);
  std::map<Sizes, bool> cells;
  std::vector<bool> stored;
  Plain x = naive::generate(spec.shape, [&](Sizes at) {
    for (std::size_t d = 0; d < at.size(); ++d) at[d] /= cell[d];
    const bool is_skipped =
        spec.fill == Fill::Nothing || (spec.fill == Fill::EmptyRows && at[0] % 2 == 0);
    if (!cells.contains(at)) {
      const bool is_due = spec.fill == Fill::Strided || spec.fill == Fill::Full ||
                          std::ranges::none_of(cells, [](const auto& seen) { return seen.second; });
      cells[at] = !is_skipped && (is_due || values.flip());
    }
    stored.push_back(cells[at]);
    const bool is_zero = !stored.back() || (spec.fill == Fill::StoredZeros && values.flip());
    return is_zero ? 0 : values.draw(spec.range);
  });
  x.stored = stored;
  return x;
}

/// Built from index arrays, so that no conversion under test is involved.
Tensor sparse_tensor(const Plain& x, const Storage& storage, DType dtype) {
  if (storage.layout == sparse_semi_structured)
    return two_of_four_tensor(x, storage.is_transposed, dtype);
  const Sizes cell = storage.cell(x.shape);
  const Int rank = std::ssize(x.shape) - storage.dense_dim;
  const Plain is_stored{x.shape, {x.stored.begin(), x.stored.end()}};
  Sizes grid(rank);
  for (Int d = 0; d < rank; ++d) grid[d] = x.shape[d] / cell[d];
  if (storage.by_column()) std::swap(grid[rank - 2], grid[rank - 1]);

  std::vector<Int> points;
  std::vector<double> values;
  const Plain found = naive::generate(grid, [&](Sizes first) {
    const Sizes point = first;
    if (storage.by_column()) std::swap(first[rank - 2], first[rank - 1]);
    first.resize(x.shape.size());
    for (Int d = 0; d < rank; ++d) first[d] *= cell[d];
    if (x.numbers.empty() || is_stored(first) == 0) return 0;
    points.insert(points.end(), point.begin(), point.end());
    naive::generate(cell, [&](Sizes at) {
      for (std::size_t d = 0; d < at.size(); ++d) at[d] += first[d];
      return values.emplace_back(x(at));
    });
    return 1;
  });
  const Int count = std::ssize(points) / rank;
  Sizes shape(cell.begin() + rank - (storage.has_blocks() ? 2 : 0), cell.end());
  shape.insert(shape.begin(), count);
  const Tensor stored = from_host(values.data(), shape, float64);
  const Tensor indices = from_host(points.data(), {count, rank}, int64, {storage.index_dtype}).t();
  if (storage.layout == sparse_coo)
    return sparse_coo_tensor(indices, stored, x.shape, on_device(dtype));

  const Plain counts = naive::reduce(found, {rank - 1}, false, naive::sum);
  Sizes table = counts.shape;
  ++table.back();
  const Plain offsets = naive::generate(table, [&](Sizes at) {
    double total = 0;
    while (at.back()-- > 0) total += counts(at);
    return total;
  });
  return sparse_compressed_tensor(
      from_host(offsets.numbers.data(), table, float64, {storage.index_dtype}), indices[-1], stored,
      x.shape, storage.layout, on_device(dtype));
}

}  // namespace

Tensor strided_tensor(const Plain& x, DType dtype) {
  return from_host(x.numbers.data(), x.shape, float64, on_device(dtype));
}

void for_each_layout(const Sample& sample, DType dtype, const InputCheck& check, unsigned seed) {
  const auto is_sparse = [](const InputSpec& spec) { return spec.fill != Fill::Strided; };
  const auto sparse_count = static_cast<std::size_t>(std::ranges::count_if(sample, is_sparse));
  const std::size_t rounds =
      sparse_count == 0 ? 1 : std::min<std::size_t>(sparse_count, 2) * storages.size();
  for (std::size_t round = 0; round < rounds; ++round) {
    Values values(seed);
    Tensors inputs;
    std::vector<Plain> plain;
    std::string description = to_string(dtype);
    std::size_t choice = round;
    for (const InputSpec& spec : sample) {
      Storage storage = is_sparse(spec) ? storages[choice % storages.size()] : Storage{strided};
      if (is_sparse(spec) && !storage.suits(spec)) {
        if (choice == round) break;
        storage = storages[0];
      }
      choice += is_sparse(spec) ? round / storages.size() + storages.size() : 0;
      plain.push_back(plain_input(spec, storage, values));
      inputs.push_back(is_sparse(spec) ? sparse_tensor(plain.back(), storage, dtype)
                                       : strided_tensor(plain.back(), dtype));
      description += ", " + to_string(storage.layout) + to_string(Shape(spec.shape)) +
                     (storage.dense_dim > 0 ? " hybrid" : "") +
                     (storage.is_transposed ? " transposed" : "");
    }
    if (inputs.size() < sample.size()) continue;
    SCOPED_TRACE(description);
    check(inputs, plain);
  }
}

Tensors with_gaps(Tensors inputs, std::int64_t period) {
  for (Tensor& x : inputs) {
    const Tensor flags = remainder(arange(x.nnz(), on_device(int64)), period) != 1;
    x = masked::as_masked_tensor(x, x.with_values(flags));
  }
  return inputs;
}

Tensors result_and_gradients(const std::function<Tensors(In)>& function, const Tensors& inputs) {
  Tensors leaves;
  for (const Tensor& x : inputs) leaves.push_back(x.detach().requires_grad_());
  Tensors found = function(leaves);
  const Tensor out = found[0];
  if (out.requires_grad()) out.backward(ones_like(out));
  for (const Tensor& x : leaves) {
    if (x.grad().defined()) found.push_back(x.grad());
  }
  return found;
}

std::ostream& operator<<(std::ostream& stream, const OpCase& op) { return stream << op.name; }

OpCases differentiable_cases() {
  OpCases cases = all_cases();
  std::erase_if(cases, [](const OpCase& op) { return !op.differentiable; });
  return cases;
}

std::string case_name(const testing::TestParamInfo<OpCase>& info) {
  std::string name = info.param.name;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

OpCases all_cases() {
  OpCases cases;
  const auto add_padded = [&](OpCases family, const std::vector<naive::Sizes>& lengths) {
    for (OpCase& op : family) cases.emplace_back(std::move(op)).lengths = lengths;
  };
  add_padded(elementwise_cases(), {{0, 0, 0}});
  add_padded(reduction_cases(), {{0}, {1}});
  for (OpCase& op : training_cases()) cases.push_back(std::move(op));
  for (const auto family : {shaping_cases, arrangement_cases, statistic_cases, product_cases,
                            solve_cases, decomposition_cases, sparse_cases, network_cases,
                            masked_cases, sequence_cases, image_cases, position_cases}) {
    for (OpCase& op : family()) cases.push_back(std::move(op));
  }
  std::ranges::move(activation_cases(), std::back_inserter(cases));
  return cases;
}

}  // namespace sievegrad::test
