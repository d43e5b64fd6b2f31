#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

thread_local int insisting = 0;

bool must_check() {
  return insisting > 0 || thread_checks_invariants().value_or(checks_invariants());
}

/// Such as "col_indices[1, 4] is 9".
std::string describe(std::string_view what, const Array& x, Int position) {
  return fmt::format("{}{} is {}", what, to_string(index_at(position, x.shape())),
                     element_at(x, position).to<Int>());
}

Int first_outside(const Array& indices, Int size) {
  return first_true(binary(BinaryOp::Maximum, compare(CompareOp::Less, indices, 0),
                           compare(CompareOp::LessEqual, size, indices)));
}

[[noreturn]] void refuse_index(const FailedCheck& failed) {
  const RangeCheck& check = failed.check;
  fail<IndexError>("{}{} is {}, but must be at least 0 and below {}.{}", check.what,
                   index_at(failed.position, check.shape), failed.integer, check.size,
                   failed.remark);
}

void check_index_dtype(const Array& indices, std::string_view what) {
  if (indices.dtype() != int32 && indices.dtype() != int64) {
    fail<DTypeError>("{} must be int32 or int64, not {}. Convert it with to(int64).", what,
                     indices.dtype());
  }
}

/// `table` is `offsets` with a row for each item.
void check_offsets(const Array& offsets, const Array& table, const Array& indices,
                   std::string_view what) {
  const Int rows = table.size(1) - 1;
  const auto flat = [&](Int item, Int row) { return item * (rows + 1) + row; };
  if (const Int i = first_true(compare(CompareOp::NotEqual, table.sliced(1, 0, 1), 0)); i >= 0) {
    fail<ValueError>("{}, but must be 0: indices count from 0.",
                     describe(what, offsets, flat(i, 0)));
  }
  const Array falls = compare(CompareOp::Less, table.sliced(1, 1, rows), table.sliced(1, 0, rows));
  if (const Int i = first_true(falls); i >= 0) {
    const Int at = flat(i / rows, i % rows + 1);
    fail<ValueError>("{}, below the {} before it. Offsets must never fall.",
                     describe(what, offsets, at), element_at(offsets, at - 1).to<Int>());
  }
  const Array ends = table.sliced(1, rows, 1);
  const Int count = indices.shape().back();
  const bool is_flat = indices.rank() < offsets.rank();
  const Int bad = is_flat ? first_outside(ends, count + 1)
                          : first_true(compare(CompareOp::NotEqual, ends, count));
  if (bad >= 0) {
    fail<ValueError>("{}, but must end with the count of entries, {}.",
                     describe(what, offsets, flat(bad, rows)), count);
  }
  if (const std::optional<Scalar> total = item_if_known(reduce(ReduceOp::Sum, ends, {0, 1}));
      total && total->to<Int>() != indices.numel()) {
    fail<ValueError>("the items of {} end with a total of {}, but there are {} entries.", what,
                     total->to<Int>(), count);
  }
}

/// One run of offsets through all the items.
Array stacked_offsets(const Array& table, Int total) {
  const Int items = table.size(0);
  const Int rows = table.size(1) - 1;
  if (items == 1) return reshape(table, rows + 1);
  const Array counts = reshape(table.sliced(1, rows, 1), items);
  const Array firsts = reshape(binary(BinaryOp::Sub, cumsum(counts), counts), {items, 1});
  const Array starts =
      binary(BinaryOp::Add, table.sliced(1, 0, rows), firsts.broadcast({items, rows}));
  return appended(reshape(starts, items * rows), total);
}

/// [batch..., rows + 1], counting from 0 in each item.
Array item_offsets(const Pattern& pattern) {
  const Form& form = pattern.form();
  const Array& stacked = pattern.structure().offsets;
  if (form.batch_dim() == 0) return stacked;
  const Shape batch = part_of(form.shape, 0, form.batch_dim());
  const Int rows = form.grid()[batch.size() + (form.by_column() ? 1 : 0)];
  const Shape table{checked_numel(batch), rows + 1};
  const Array offsets = binary(BinaryOp::Sub, stacked.restrided(table, {rows, 1}),
                               stacked.restrided(table, {rows, 0}));
  return reshape(offsets, joined(batch, rows + 1));
}

}  // namespace

std::atomic<bool>& checks_invariants() {
  static std::atomic<bool> enabled = true;
  return enabled;
}

std::optional<bool>& thread_checks_invariants() {
  thread_local std::optional<bool> enabled;
  return enabled;
}

InsistOnChecks::InsistOnChecks() { ++insisting; }

InsistOnChecks::~InsistOnChecks() { --insisting; }

Array copy_indices(const Array& indices, std::string_view what) {
  check_index_dtype(indices, what);
  Array copy = empty(indices.shape(), int64, indices.device());
  copy_into(indices, copy);
  return copy;
}

void check_index_range(const Array& indices, Int size, std::string_view what) {
  if (const Int bad = first_outside(indices, size); bad >= 0) {
    refuse_index({{.size = size, .what = what, .shape = indices.shape()},
                  bad,
                  element_at(indices, bad).to<Int>()});
  }
}

RangeCheck index_check(Int size, std::string_view what) {
  return {.size = size, .raise = refuse_index, .what = what};
}

Array checked_indices(const Array& indices, Int size, std::string_view what) {
  // With a size of 0, no index could stand in for a bad one.
  if (defers_checks(indices.device()) && size > 0 && indices.numel() > 0) {
    check_index_dtype(indices, what);
    return check_later(index_check(size, what), indices);
  }
  Array copy = copy_indices(indices, what);
  check_index_range(copy, size, what);
  return copy;
}

std::string_view offsets_name(const Form& form) {
  return form.by_column() ? "ccol_indices" : "crow_indices";
}

std::string_view indices_name(const Form& form) {
  return form.by_column() ? "row_indices" : "col_indices";
}

std::vector<IndexArray> index_arrays(const Pattern& pattern) {
  const Form& form = pattern.form();
  if (!form.is_compressed()) return {{"indices", stacked(cells(pattern))}};
  if (form.is_semi_structured()) {
    const Array& positions = pattern.structure().indices;
    return {{"indices", form.by_column() ? positions.transposed() : positions}};
  }
  return {{offsets_name(form), item_offsets(pattern)},
          {indices_name(form), pattern.structure().indices}};
}

Array shown_copy(const Array& indices, const Pattern& pattern) {
  if (pattern.form().is_semi_structured()) return clone(indices);
  Array copy = empty(indices.shape(), pattern.form().index_dtype, indices.device());
  copy_into(indices, copy);
  return copy;
}

Placement place_coordinates(const Array& indices, const Form& form) {
  const Array own = copy_indices(indices, "indices");
  const Coordinates at = unstacked(own);
  Int worst = -1;  // In the earliest entry that has one.
  for (Int d = 0; must_check() && d < at.rank(); ++d) {
    const Int bad = first_outside(at.along[d], form.shape[d]);
    if (bad >= 0 && (worst < 0 || bad < worst % at.count)) worst = d * at.count + bad;
  }
  if (worst >= 0) {
    fail<IndexError>("{}, but must be at least 0 and below {}.", describe("indices", own, worst),
                     form.shape[worst / at.count]);
  }
  using enum IndexMap::Sources;
  return place(at, form, own.device().is_meta() ? Distinct : MayRepeat);
}

Placement place_compressed(const Array& given_offsets, const Array& given_indices,
                           const Form& form) {
  const Shape grid = (form.by_column() ? form.transposed() : form).grid();
  const Shape batch = part_of(grid, 0, form.batch_dim());
  const Int rows = grid[batch.size()];
  if (part_of(given_offsets.shape(), 0, batch.size()) != batch ||
      given_offsets.shape().back() - 1 != rows) {
    fail<ShapeError>("{} has shape {}, but the size {} needs {}: one more than the {}{}.",
                     offsets_name(form), given_offsets.shape(), form.shape,
                     joined(batch, std::min(rows, INT64_MAX - 1) + 1),
                     form.by_column() ? "columns" : "rows", form.has_blocks() ? " of blocks" : "");
  }
  const Array offsets = copy_indices(given_offsets, offsets_name(form));
  const Array shaped = copy_indices(given_indices, indices_name(form));
  const Array table = reshape(offsets, {checked_numel(batch), rows + 1});
  if (must_check()) {
    check_offsets(offsets, table, shaped, offsets_name(form));
    check_index_range(shaped, grid.back(), indices_name(form));
  }
  const Array indices = reshape(shaped, shaped.numel());
  const Array starts = stacked_offsets(table, indices.size(0));
  const Array keys = binary(BinaryOp::Mul, segment_of_each(starts, indices.size(0)), grid.back());
  binary_into(BinaryOp::Add, keys, indices, keys);
  const bool may_be_distinct = keys.size(0) <= checked_numel(grid);
  if (may_be_distinct && ascends(keys)) return {pattern_from_rows(starts, indices, form), {}};
  return place_cells(keys, form);
}

}  // namespace sievegrad::detail
