#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/matmul.h>

namespace sievegrad::detail {
namespace {

/// The sum of A[i, k] B[k, j] C[i, j] is linear in each matrix, so every derivative of the product
/// is this same primitive for another of the three.
struct Contract {
  std::array<Pattern, 3> patterns;
  Factor wanted;

  static std::string_view name() { return "sparse matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& first, const Array& second) const {
    return compute::spgemm_values(wanted, patterns[0].structure(), patterns[1].structure(),
                                  patterns[2].structure(), first, second);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& first, const Array& second) const {
    std::vector<Array> all{first, second};
    const int own = static_cast<int>(wanted);
    all.insert(all.begin() + own, dy);
    Grads grads(2);
    for (int input = 0; input < 2; ++input) {
      if (!needs[input]) continue;
      const int factor = input < own ? input : input + 1;
      grads[input] = apply(Contract{patterns, static_cast<Factor>(factor)},
                           all[factor == 0 ? 1 : 0], all[factor == 2 ? 1 : 2]);
    }
    return grads;
  }

  /// An entry may read the row or the column of each other matrix whose index it shares.
  Reads reads() const {
    // For each matrix, the dimension of its index that each other one has too.
    constexpr std::array<std::array<int, 3>, 3> shared{{{0, 1, 0}, {0, 0, 1}, {0, 1, 0}}};
    const auto lines = [&](int factor, int other) {
      const Pattern& given = patterns.at(factor);
      const Pattern matrix = given.by_column() ? given.transposed() : given;
      Shape shape = matrix.shape();
      shape[1 - shared.at(factor).at(other)] = 1;
      return elements_in(shape, matrix);
    };
    const int own = static_cast<int>(wanted);
    Reads all;
    for (int input = 0; input < 2; ++input) {
      const int factor = input < own ? input : input + 1;
      all.paths.push_back(
          {input, {route::SegmentSum{lines(factor, own)}, route::Gather{lines(own, factor)}}});
    }
    return all;
  }
};

/// Rows of whole blocks come from a's, and columns from b's, so no zeros need to be added.
Form product_form(const Form& a, const Form& b, const Shape& shape) {
  Form form{a.is_semi_structured() ? sparse_csr : a.layout, shape, 0, {1, 1}, a.index_dtype};
  if (a.has_blocks()) {
    form.blocksize = {a.block_along(a.shape.size() - 2), b.block_along(b.shape.size() - 1)};
  }
  check_form(form);
  return form;
}

bool has_narrow_counts(const Tensor& a, const Tensor& b) {
  return value_count(a) + value_count(b) < INT32_MAX;
}

/// The SpGEMM kernels keep tables as long as the sides, which a COO tensor need not pay for.
bool suits_spgemm(const Tensor& a, const Tensor& b) {
  if (a.dim() != 2 || b.dim() != 2 || !has_narrow_counts(a, b)) return false;
  const Int longest = std::max({a.size(0), a.size(1), b.size(1)});
  return longest < INT32_MAX && longest <= 16 * (value_count(a) + value_count(b));
}

Tensor by_rows_or_columns(const Tensor& a, const Tensor& b, const Form& form) {
  const auto plain = [&](const Tensor& x) {
    const Form wanted{
        form.by_column() ? sparse_csc : sparse_csr, x.shape(), 0, {1, 1}, form.index_dtype};
    return form_of(x).layout == wanted.layout && x.dense_dim() == 0 ? x : converted(x, wanted);
  };
  // By columns, the structures are those of the transposes, and (a b)^T is b^T a^T.
  const Tensor left = plain(form.by_column() ? b : a);
  const Tensor right = plain(form.by_column() ? a : b);
  const auto [offsets, indices] =
      compute::spgemm_pattern(pattern_of(left).structure(), pattern_of(right).structure());
  const Form result{left.layout(), form.shape, 0, {1, 1}, form.index_dtype};
  const Pattern pattern = pattern_from_rows(offsets, indices, result);
  const auto factor = [](const Tensor& x) {
    return is_floating_point(x.dtype()) ? values_of(x) : prim::cast(values_of(x), int64);
  };
  const Array values =
      apply(Contract{{pattern_of(left), pattern_of(right), pattern}, Factor::Product}, factor(left),
            factor(right));
  const Tensor product = wrap(prim::cast(values, a.dtype()), pattern);
  return form == result ? product : converted(product, form);
}

/// Sums of products, and for each one an entry of either factor that shows where it belongs.
struct Terms {
  Pairs entries;
  Array values;
};

/// Each multiplication by itself, for any count of entries. Entries meet where their keys are
/// equal.
Terms listed_terms(const Entries& left, const Entries& right, const Array& left_keys,
                   const Array& right_keys) {
  using enum IndexMap::Sources;
  const Pairs pairs = join(left_keys, right_keys);
  return {pairs,
          prim::gather(prim::summable(left.values), {pairs.left, left.at.count, MayRepeat}) *
              prim::gather(prim::summable(right.values), {pairs.right, right.at.count, MayRepeat})};
}

/// Numbers the distinct keys from 0.
struct Numbering {
  explicit Numbering(const Array& keys) {
    const compute::Sorted sorted = compute::sort(keys);
    const Array starts = compute::nonzero(run_starts(sorted.keys));
    examples = compute::gather(sorted.order, starts);
    numbers = compute::lower_bound(compute::gather(sorted.keys, starts), keys);
  }
  Int count() const { return examples.size(0); }

  Array numbers;
  Array examples;  ///< For each number, the position of a key that has it.
};

/// By the SpGEMM kernels, on two matrices with just the rows and columns that are in use.
Terms summed_terms(const Entries& left, const Entries& right, const Array& left_keys,
                   const Array& right_keys, const Numbering& rows, const Numbering& columns) {
  const Numbering inner(compute::concat({left_keys, right_keys}, 0));
  const Int split = left.at.count;
  const Tensor a =
      assemble({{{rows.numbers, inner.numbers.sliced(0, 0, split)}, split, left.at.device},
                prim::summable(left.values)},
               {sparse_csr, {rows.count(), inner.count()}});
  const Tensor b = assemble({{{inner.numbers.sliced(0, split, right.at.count), columns.numbers},
                              right.at.count,
                              right.at.device},
                             prim::summable(right.values)},
                            {sparse_csr, {inner.count(), columns.count()}});
  const Entries sums =
      entries_of(by_rows_or_columns(a, b, {sparse_csr, {rows.count(), columns.count()}}));
  return {{compute::gather(rows.examples, sums.at.along[0]),
           compute::gather(columns.examples, sums.at.along[1])},
          sums.values};
}

/// For any batch.
Tensor by_entries(const Tensor& a, const Tensor& b, const Form& form) {
  const Int rank = form.shape.size();
  const Shape left_shape = padded(a.shape(), rank);
  const Shape right_shape = padded(b.shape(), rank);
  Entries left = entries_of(a);
  Entries right = entries_of(b);
  left.at = left.at.padded(rank);
  right.at = right.at.padded(rank);
  // Entries meet where their batches and their inner coordinates agree.
  Shape meeting = left_shape;
  for (Int d = 0; d < rank - 2; ++d) meeting[d] = right_shape[d] == 1 ? 1 : left_shape[d];
  meeting[rank - 2] = 1;
  Coordinates inner_last = right.at;
  std::swap(inner_last.along[rank - 2], inner_last.along[rank - 1]);
  const Array left_keys = ravel(left.at, meeting);
  const Array right_keys = ravel(inner_last, meeting);
  const auto lines = [](const Coordinates& at, Shape shape, Int inner) {
    shape[inner] = 1;
    return Numbering(ravel(at, shape));
  };
  const bool sums_first = has_narrow_counts(a, b);
  const Terms terms = sums_first ? summed_terms(left, right, left_keys, right_keys,
                                                lines(left.at, left_shape, rank - 1),
                                                lines(right.at, right_shape, rank - 2))
                                 : listed_terms(left, right, left_keys, right_keys);
  left.at = left.at.picked(terms.entries.left);
  right.at = right.at.picked(terms.entries.right);
  for (Int d = 0; d < rank; ++d) {
    if (d == rank - 1 || (d < rank - 2 && left_shape[d] == 1)) left.at.along[d] = right.at.along[d];
  }
  const Tensor sums = placed(terms.values, place(left.at, form, IndexMap::Sources::MayRepeat));
  return wrap(prim::cast(values_of(sums), a.dtype()), pattern_of(sums));
}

}  // namespace

Tensor sparse_times_sparse(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  const Form form = product_form(form_of(a), form_of(b), joined(batch, {a.size(-2), b.size(-1)}));
  return suits_spgemm(a, b) ? by_rows_or_columns(a, b, form) : by_entries(a, b, form);
}

}  // namespace sievegrad::detail
