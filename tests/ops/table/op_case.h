#pragma once

// An operation is described once, and table_test.cpp checks its values, layouts, dtypes, strides,
// errors, and first and second derivatives. Every sparse input is tried in every sparse layout.

#include <sievegrad/sievegrad.h>

#include <cmath>
#include <string>

#include "naive.h"

namespace sievegrad::test {

/// Which entries an input stores. Every fill but Strided is sparse.
enum class Fill { Strided, Random, EmptyRows, StoredZeros, Nothing };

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

/// The layout of a result, given its sparse inputs.
enum class Result { Strided, LikeFirstSparse, OppositeOfFirstSparse };

struct OpCase {
  /// The operation's name, with which its errors start, and perhaps "/" and a variant.
  std::string name;
  std::function<Tensor(In)> call;
  std::function<naive::Plain(PlainIn)> oracle;
  std::vector<Sample> samples;
  std::vector<ExpectedError> errors{};
  Result layout = Result::Strided;
  bool differentiable = true;
};
using OpCases = std::vector<OpCase>;

OpCases elementwise_cases();
OpCases reduction_cases();
OpCases shaping_cases();
OpCases product_cases();
OpCases sparse_cases();
OpCases network_cases();

}  // namespace sievegrad::test
