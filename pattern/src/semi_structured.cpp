#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>

#include <bit>

namespace sievegrad::detail {
namespace {

using namespace compute;

/// Packs [rows, groups] codes of four bits, two to a byte.
Array packed_codes(const Array& codes) {
  const Int groups = codes.size(1);
  Array bytes = clone(codes.sliced(1, 0, (groups + 1) / 2, 2));
  if (groups < 2) return bytes;
  const Array paired = bytes.sliced(1, 0, groups / 2);
  binary_into(BinaryOp::Add, paired, binary(BinaryOp::Mul, codes.sliced(1, 1, groups / 2, 2), 16),
              paired);
  return bytes;
}

/// [rows, 4 x bytes]: every two bits as a number.
Array unpacked_positions(const Array& bytes) {
  const Shape shape = joined(bytes.shape(), 4);
  constexpr std::array<std::uint8_t, 4> units{1, 4, 16, 64};
  const Array shifted =
      binary(BinaryOp::FloorDivide, reshape(bytes, joined(bytes.shape(), 1)).broadcast(shape),
             from_host(units.data(), 4, uint8, bytes.device()).broadcast(shape));
  return reshape(binary(BinaryOp::Remainder, shifted, 4), {shape[0], 4 * shape[1]});
}

/// [90, 16]: the 4 x 4 tiles of zeros and ones that have two ones in each row and each column.
Array doubly_sparse_tiles(Device device) {
  std::vector<double> tiles;
  for (unsigned bits = 0; bits < 1U << 16; ++bits) {
    bool is_valid = true;
    for (int line = 0; is_valid && line < 4; ++line) {
      is_valid =
          std::popcount(bits >> 4 * line & 0xfU) == 2 && std::popcount(bits >> line & 0x1111U) == 2;
    }
    for (int i = 0; is_valid && i < 16; ++i) tiles.push_back(bits >> i & 1U);
  }
  return from_host(tiles.data(), {std::ssize(tiles) / 16, 16}, float64, device);
}

}  // namespace

Shape packed_shape(Int rows, Int columns) { return {rows, columns / 8 + (columns % 8 + 7) / 8}; }

void check_semi_structured_shape(const Shape& shape) {
  checked_numel(shape);
  if (shape.size() != 2 || shape[1] % 4 != 0) {
    fail<ShapeError>(
        "{} needs a matrix whose columns are a multiple of 4, but the shape is {}. Reshape or pad "
        "it, or use sparse_csr.",
        sparse_semi_structured, shape);
  }
}

void check_semi_structured_request(const Shape& shape, double density,
                                   const std::optional<Shape>& blocksize) {
  check_semi_structured_shape(shape);
  if (blocksize)
    fail<ValueError>("{} has no blocks. Leave out the blocksize.", sparse_semi_structured);
  if (density != 0.5) {
    fail<ValueError>("{} stores half the entries, not {:g} of them. Pass 0.5, or use sparse_csr.",
                     sparse_semi_structured, density);
  }
}

Pattern pattern_on_positions(const Array& positions, const Form& form) {
  const Form upright = form.by_column() ? form.transposed() : form;
  auto structure = std::make_shared<Structure>();
  structure->forms = {upright, upright.transposed()};
  structure->rows = upright.shape[0];
  structure->columns = upright.shape[1];
  structure->indices = contiguous(positions);
  return {std::move(structure), form.by_column()};
}

Pattern largest_in_groups(const Array& scores) {
  const Form form{sparse_semi_structured, scores.shape()};
  if (scores.numel() == 0) {
    return pattern_on_positions(
        empty(packed_shape(scores.size(0), scores.size(1)), uint8, scores.device()), form);
  }
  const Shape shape{scores.numel() / 4, 4};
  const Array groups = reshape(scores, shape);
  const auto largest = [](const Array& x) { return cast(arg_reduce(ReduceOp::Max, x, 1), uint8); };
  const Array best = largest(groups);
  const Array is_best = compare(CompareOp::Equal, best.broadcast(shape),
                                cast(iota(4, scores.device()), uint8).broadcast(shape));
  const Array next = largest(where(is_best, -1, groups));
  const Array codes = binary(BinaryOp::Add, binary(BinaryOp::Minimum, best, next),
                             binary(BinaryOp::Mul, binary(BinaryOp::Maximum, best, next), 4));
  return pattern_on_positions(packed_codes(reshape(codes, {scores.size(0), scores.size(1) / 4})),
                              form);
}

Pattern largest_in_tiles(const Array& scores) {
  if (scores.size(0) % 4 != 0) {
    fail<ShapeError>(
        "a pattern that is 2:4 when transposed too needs rows that are a multiple of 4, but the "
        "shape is {}. Pad it.",
        scores.shape());
  }
  if (!has_values(scores)) return largest_in_groups(scores);
  const Shape grid{scores.size(0) / 4, scores.size(1) / 4};
  const Int count = grid[0] * grid[1];
  const Array tiles =
      reshape(reshape(scores, {grid[0], 4, grid[1], 4}).permuted({0, 2, 1, 3}), {1, count, 16});
  const Array choices = doubly_sparse_tiles(scores.device());
  const Array weights = reshape(choices, joined(1, choices.shape())).transposed();
  constexpr Int tiles_at_once = 1 << 14;
  // NaN and infinity would spoil the choices that leave them out.
  constexpr double ceiling = 1e300;
  std::vector<Array> best;
  for (Int first = 0; first < count; first += tiles_at_once) {
    const Array part =
        cast(tiles.sliced(1, first, std::min(tiles_at_once, count - first)), float64);
    const Array finite = where(compare(CompareOp::Less, part, ceiling), part, ceiling);
    best.push_back(reshape(arg_reduce(ReduceOp::Max, gemm(finite, weights), 2), part.size(1)));
  }
  const Array kept = gather(cast(choices, int8), concat(best, 0));
  return largest_in_groups(
      reshape(reshape(kept, joined(grid, {4, 4})).permuted({0, 2, 1, 3}), scores.shape()));
}

Pattern covering_groups(const Array& flags, std::string_view what) {
  const Array ones = cast(flags, int8);
  if (flags.numel() == 0) return largest_in_groups(ones);
  const Array groups = reshape(ones, {flags.numel() / 4, 4});
  const Array halves = binary(BinaryOp::Add, groups.sliced(1, 0, 2), groups.sliced(1, 2, 2));
  const Array counts = binary(BinaryOp::Add, halves.sliced(1, 0, 1), halves.sliced(1, 1, 1));
  if (const Int bad = first_true(compare(CompareOp::Less, 2, counts)); bad >= 0) {
    const Shape at = index_at(4 * bad, flags.shape());
    fail<ValueError>(
        "row {} has {} {} in columns {} to {}, but a group of four may have two. Keep the largest "
        "with prune(x, 0.5, layout=sparse_semi_structured).",
        at[0], item(counts.sliced(0, bad, 1)).to<Int>(), what, at[1], at[1] + 3);
  }
  // A stored zero goes into an empty pair first, so that a 1:2 matrix stays 1:2.
  const Array scores = binary(BinaryOp::Mul, groups, 2);
  const Array firsts = scores.sliced(1, 0, 2, 2);
  const Array filled = binary(BinaryOp::Add, groups.sliced(1, 0, 2, 2), groups.sliced(1, 1, 2, 2));
  binary_into(BinaryOp::Add, firsts, cast(compare(CompareOp::Equal, filled, 0), int8), firsts);
  return largest_in_groups(reshape(scores, flags.shape()));
}

Pattern pattern_from_positions(const Array& positions, const Shape& shape) {
  checked_numel(shape);
  if (positions.dtype() != uint8) {
    fail<DTypeError>("the indices of {} must be uint8, not {}.", sparse_semi_structured,
                     positions.dtype());
  }
  const bool by_column = shape.size() == 2 && shape[0] % 4 == 0 && positions.rank() == 2 &&
                         positions.transposed().shape() == packed_shape(shape[1], shape[0]);
  const Shape upright = by_column ? Shape{shape[1], shape[0]} : shape;
  check_semi_structured_shape(upright);
  if (const Shape wanted = packed_shape(upright[0], upright[1]);
      !by_column && positions.shape() != wanted) {
    fail<ShapeError>("the indices have shape {}, but the size {} needs {}.", positions.shape(),
                     shape, wanted);
  }
  const Array own = clone(by_column ? positions.transposed() : positions);
  if (const Int groups = upright[1] / 4; own.numel() > 0) {
    const Array all = unpacked_positions(own);
    const Int bad = first_true(
        compare(CompareOp::LessEqual, all.sliced(1, 1, groups, 2), all.sliced(1, 0, groups, 2)));
    const std::string_view line = by_column ? "column" : "row";
    if (bad >= 0) {
      fail<ValueError>("the indices of group {} in {} {} must be two ascending positions.",
                       bad % groups, line, bad / groups);
    }
    const Array last = own.sliced(1, own.size(1) - 1, 1);
    if (const Int row = groups % 2 == 0 ? -1 : first_true(compare(CompareOp::Less, 15, last));
        row >= 0) {
      fail<ValueError>("the indices of {} {} go on after its last group. Unused bits must be 0.",
                       line, row);
    }
  }
  return pattern_on_positions(
      own, {.layout = sparse_semi_structured, .shape = shape, .groups_by_column = by_column});
}

Array semi_structured_keys(const Pattern& pattern) {
  const Structure& structure = pattern.structure();
  if (pattern.stored() == 0) return empty(0, int64, pattern.device());
  const Shape pairs{pattern.stored() / 2, 2};
  const Array within = unpacked_positions(structure.indices).sliced(1, 0, structure.columns / 2);
  const Array firsts = binary(BinaryOp::Mul, iota(pairs[0], pattern.device()), 4);
  const Array keys = reshape(cast(within, int64), pairs);
  binary_into(BinaryOp::Add, keys, reshape(firsts, {pairs[0], 1}).broadcast(pairs), keys);
  return reshape(keys, pattern.stored());
}

Pattern without_groups(const Pattern& pattern) {
  if (pattern.layout() != sparse_semi_structured) return pattern;
  if (pattern.by_column()) return without_groups(pattern.transposed()).transposed();
  return pattern.plan(0, [&] { return pattern_from_keys(keys(pattern), pattern.form()); });
}

Pattern mergeable(const Pattern& pattern) {
  if (pattern.layout() != sparse_semi_structured || !pattern.by_column())
    return without_groups(pattern);
  return pattern.plan(0, [&] {
    const Form form{sparse_csr, pattern.shape()};
    return pattern_from_keys(sort(keys_of(cells(pattern), form)).keys, form);
  });
}

bool differ_by_groups_alone(const Pattern& a, const Pattern& b) {
  const auto is_copy = [](const Pattern& grouped, const Pattern& plain) {
    return grouped.layout() == sparse_semi_structured && plain.is_sparse() &&
           plain.form() == grouped.form().without_groups() && plain.stored() == grouped.stored() &&
           plain == without_groups(grouped);
  };
  return is_copy(a, b) || is_copy(b, a);
}

}  // namespace sievegrad::detail
