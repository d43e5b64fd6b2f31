#pragma once

// An operation is described once, and table_test.cpp checks its values, layouts, dtypes, strides,
// errors, and first and second derivatives. Every sparse input is tried in every sparse layout.

#include <sievegrad/sievegrad.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "naive.h"

namespace sievegrad::test {

/// Which entries an input stores. Every fill but Strided is sparse, and TwoOfFour is for that
/// layout alone.
enum class Fill { Strided, Random, EmptyRows, StoredZeros, Nothing, Full, TwoOfFour };

/// Values keep away from 0, from whole numbers and from each other, where functions have kinks.
enum class Range { Signed, Positive, BelowOne };

struct InputSpec {
  naive::Sizes shape;
  Fill fill = Fill::Strided;
  Range range = Range::Signed;
};
using Sample = std::vector<InputSpec>;

inline InputSpec dense(naive::Sizes shape, Range range = Range::Signed) {
  return {std::move(shape), Fill::Strided, range};
}
inline InputSpec stored(naive::Sizes shape, Fill fill = Fill::Random, Range range = Range::Signed) {
  return {std::move(shape), fill, range};
}

using In = const Tensors&;
using PlainIn = const std::vector<naive::Plain>&;

struct ExpectedError {
  std::string message;  ///< A part of it.
  Sample inputs;
};

/// Or the first input, if none is.
inline const Tensor& first_sparse(const Tensors& inputs) {
  const auto found = std::ranges::find_if(inputs, &Tensor::is_sparse);
  return found == inputs.end() ? inputs[0] : *found;
}

/// The layout of a result, given the first sparse input.
namespace result {
inline Layout always_strided(const Tensor&) { return strided; }
inline Layout coo(const Tensor&) { return sparse_coo; }
inline Layout kept(const Tensor& x) { return x.layout(); }
inline Layout without_blocks(const Tensor& x) {
  return x.layout() == sparse_bsr ? sparse_csr : x.layout() == sparse_bsc ? sparse_csc : x.layout();
}
inline Layout transposed(const Tensor& x) {
  if (x.layout() == sparse_coo || x.layout() == sparse_semi_structured) return x.layout();
  if (x.blocksize()) return x.layout() == sparse_bsr ? sparse_bsc : sparse_bsr;
  return x.layout() == sparse_csr ? sparse_csc : sparse_csr;
}
}  // namespace result

struct OpCase {
  /// The operation's name, with which its errors start, and perhaps "/" and a variant.
  std::string name;
  std::function<Tensor(In)> call;
  std::function<naive::Plain(PlainIn)> oracle;
  std::vector<Sample> samples;
  std::vector<ExpectedError> errors{};
  std::function<Layout(const Tensor&)> layout = result::always_strided;
  bool differentiable = true;
  /// Other devices must refuse it by name.
  bool cpu_only = false;
  /// Else it must refuse masked inputs by name.
  bool takes_masks = true;
  /// Else its masked inputs must be strided.
  bool takes_sparse_masks = true;
  /// Its meaning depends on which entries a layout stores.
  bool depends_on_storage = false;
  /// The meta device must refuse it.
  bool shape_needs_values = false;
  /// For export, if `call` seeds the generator, which a program cannot.
  std::function<Tensor(In)> unseeded{};
  /// The ways in which its first inputs can be padded and masked without effect: for each of them,
  /// the dimension of the length.
  std::vector<naive::Sizes> lengths{};
  /// Whether `layout` holds for strided inputs too.
  bool is_always_sparse = false;
};
using OpCases = std::vector<OpCase>;

OpCases elementwise_cases();
OpCases reduction_cases();
OpCases shaping_cases();
OpCases arrangement_cases();
OpCases statistic_cases();
OpCases product_cases();
OpCases solve_cases();
OpCases decomposition_cases();
OpCases sparse_cases();
OpCases network_cases();
OpCases training_cases();
OpCases activation_cases();
OpCases masked_cases();
OpCases sequence_cases();
OpCases image_cases();
OpCases position_cases();

}  // namespace sievegrad::test
