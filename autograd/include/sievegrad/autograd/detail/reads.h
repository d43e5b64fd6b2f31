#pragma once

// Which elements of its inputs each element of a primitive's output reads. One description gives
// the pattern of a Jacobian, tells whether that pattern still holds, and for a primitive that only
// copies and adds, moves a batch of tangents.

#include <sievegrad/autograd/detail/part.h>
#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/pattern.h>

#include <functional>
#include <optional>
#include <variant>
#include <vector>

namespace sievegrad::detail {

using Arrays = std::vector<Array>;

/// The steps of a Path. Each acts as the primitive of its name does.
namespace route {

struct Reshape {
  Shape shape;
};
struct Pick {
  Part part;
};
struct Gather {
  IndexMap map;
  Int dim = 0;
};
struct Sum {
  Dims dims;
};
struct SegmentSum {
  IndexMap map;
  Int dim = 0;
};
/// The product with a CSR matrix of ones, along `dim`.
struct Spmm {
  Pattern matrix;
  Int dim = 0;
};
/// The sum of each row of a CSR matrix, from the vector of its values.
struct RowSum {
  Pattern matrix;
};
/// Within the lines of a vector, which lie between the int64 `offsets`.
struct RunningSum {
  Array offsets;
  bool backwards = false;
};

using AnyStep = std::variant<Reshape, Pick, Gather, Sum, SegmentSum, Spmm, RowSum, RunningSum>;

/// It is copied out of line, which keeps each primitive's `reads` small.
struct Step : AnyStep {
  using AnyStep::AnyStep;
  Step(const Step& other);
  Step& operator=(const Step& other);
  ~Step();
};

}  // namespace route

/// One way from an input to the output. The result of its steps broadcasts to the output.
struct Path {
  Int input = 0;
  std::vector<route::Step> steps{};
  /// If this is set, the result goes to these elements alone.
  std::optional<Part> target{};
  /// Whether it takes the place of what earlier paths have put there.
  bool overwrites = false;

  /// This path, with one more step.
  Path then(const route::Step& step) const;
};

struct Reads {
  std::vector<Path> paths;
  /// Whether the output is the sum of the paths. Only Sum and SegmentSum then add in them.
  bool is_exact = false;
};

/// What adding means for the arrays that follow paths.
struct Addition {
  std::function<Array(const Array&, const Array&)> of_two;
  /// Carries out a step other than Reshape, Pick and Gather.
  std::function<Array(const route::Step&, const Array&)> along;
};

/// Sends an array for each input along the paths, to an output of `shape`. An undefined array
/// stands for zeros, and one that nothing else holds may be written to. All have the further
/// dimensions `batch` at their end.
Array follow(const std::vector<Path>& paths, Arrays arrays, const Shape& shape, const Shape& batch,
             const Addition& addition);

}  // namespace sievegrad::detail
