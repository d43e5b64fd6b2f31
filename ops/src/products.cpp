#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/matmul.h>
#include <sievegrad/ops/pieces.h>
#include <sievegrad/ops/products.h>
#include <sievegrad/ops/reduction.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/entries.h>

#include "positions.h"

namespace sievegrad {

using namespace detail;

namespace {

/// Multiplies each entry of `a` by each of `b`. The two are plain, and one of them is sparse.
Tensor kron_of_entries(const Tensor& a, const Tensor& b, const Shape& shape) {
  Entries left = entries_of(a);
  Entries right = entries_of(b);
  const auto same_key = [](const Entries& list) {
    return compute::zeros(list.at.count, int64, list.at.device);
  };
  const Pairs pairs = join(same_key(left), same_key(right));
  left = left.picked(pairs.left, IndexMap::Sources::MayRepeat);
  right = right.picked(pairs.right, IndexMap::Sources::MayRepeat);
  Coordinates at = left.at.padded(shape.size());
  const Coordinates within = right.at.padded(shape.size());
  const Shape block = padded(b.shape(), shape.size());
  for (Int d = 0; d < shape.size(); ++d) at.along[d] = at.along[d] * block[d] + within.along[d];
  Form form = form_of(a.is_sparse() ? a : b).without_blocks().without_groups().with_shape(shape);
  form.dense_dim = 0;
  return assemble({at, values_of(wrap(left.values) * wrap(right.values))}, form);
}

Prediction kron_shape(ShapeQuery& query) {
  const bool is_first_longer = query.rank() >= query.operand(1).rank();
  Sizes sizes = query.shape(is_first_longer ? 0 : 1);
  const Sizes& shorter = query.shape(is_first_longer ? 1 : 0);
  std::transform(shorter.rbegin(), shorter.rend(), sizes.rbegin(), sizes.rbegin(),
                 std::multiplies());
  return known(sizes);
}

Prediction tensordot_shape(ShapeQuery& query) {
  Prediction shape;
  for (const std::size_t i : {0, 1}) {
    const Int rank = query.operand(i).rank();
    Dims summed;
    for (const Size& dim : query.step.sizes(i == 0 ? "dims_a" : "dims_b"))
      summed.push_back(wrap_dim(dim.example(), rank));
    for (const Int d : other_dims(summed, rank)) shape.emplace_back(query.shape(i)[d]);
  }
  return shape;
}

}  // namespace

const Operation dot_op(dot, "dot(input, tensor)", "matmul of two vectors.", shapes::product);
Tensor dot(const Tensor& a, const Tensor& b) {
  return dot_op.call(a, b, [&] {
    if (a.dim() != 1 || b.dim() != 1) {
      fail<ShapeError>("takes two vectors, but received shapes {} and {}. Use matmul.", a.shape(),
                       b.shape());
    }
    return matmul(a, b);
  });
}

const Operation mv_op(mv, "mv(input, vec)", "matmul of a matrix and a vector.", shapes::product,
                      Precision::Lowered);
Tensor mv(const Tensor& matrix, const Tensor& vector) {
  return mv_op.call(matrix, vector, [&] {
    if (matrix.dim() != 2 || vector.dim() != 1) {
      fail<ShapeError>("takes a matrix and a vector, but received shapes {} and {}. Use matmul.",
                       matrix.shape(), vector.shape());
    }
    return matmul(matrix, vector);
  });
}

const Operation tensordot_op(tensordot, "tensordot(a, b, dims_a, dims_b)",
                             "The sum of products over pairs of dimensions.", tensordot_shape,
                             Precision::Lowered, in::Private);
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  return tensordot_op.call(a, b, dims_a, dims_b, [&] {
    if (dims_a.size() != dims_b.size()) {
      fail<ValueError>("the lists of dimensions {} and {} must be equally long.", dims_a, dims_b);
    }
    const std::array summed{distinct_dims(dims_a, a.dim()), distinct_dims(dims_b, b.dim())};
    std::array factors{a, b};
    for (Int k = 0; k < dims_a.size(); ++k) {
      const Int left = a.size(summed[0][k]);
      const Int right = b.size(summed[1][k]);
      if (left == right) continue;
      if (left != 1 && right != 1) {
        fail<ShapeError>("dimension {} of shape {} and dimension {} of shape {} differ in size.",
                         dims_a[k], a.shape(), dims_b[k], b.shape());
      }
      // A size of 1 broadcasts, and so is a common factor of the other's terms.
      const std::size_t i = left == 1 ? 1 : 0;
      factors[i] = sum(factors[i], summed[i][k], true).to(factors[i].dtype());
    }
    const auto as_matrix = [](const Tensor& x, const Dims& rows, const Dims& columns) {
      const auto merged = [&](const Dims& dims) {
        return checked_numel(permuted(x.shape(), dims));
      };
      return reshape(permute(x, joined(rows, columns)), {merged(rows), merged(columns)});
    };
    const Dims rows = other_dims(summed[0], a.dim());
    const Dims columns = other_dims(summed[1], b.dim());
    const Shape shape = joined(permuted(a.shape(), rows), permuted(b.shape(), columns));
    const Tensor result =
        matmul(as_matrix(factors[0], rows, summed[0]), as_matrix(factors[1], summed[1], columns));
    return reshape(shape.empty() ? result.to_dense() : result, shape);
  });
}

const Operation kron_op(kron, "kron(input, other)",
                        "The Kronecker product. It is sparse if either factor is.", kron_shape);
Tensor kron(const Tensor& a, const Tensor& b) {
  return kron_op.call(a, b, [&] {
    const Int rank = std::max(a.dim(), b.dim());
    const Shape blocks = padded(a.shape(), rank);
    const Shape block = padded(b.shape(), rank);
    Shape shape;
    for (Int d = 0; d < rank; ++d) shape.push_back(checked_numel({blocks[d], block[d]}));
    if (a.is_sparse() || b.is_sparse()) {
      if (!a.is_masked() && !b.is_masked()) return kron_of_entries(a, b, shape);
      return rearranged({wrap_like(filled(a), a), wrap_like(filled(b), b)},
                        [&](const std::vector<Tensor>& parts) {
                          return kron_of_entries(parts[0], parts[1], shape);
                        });
    }
    // Each dimension becomes two, for the block and for the place in it.
    Shape left, right;
    for (Int d = 0; d < rank; ++d) {
      if (blocks[d] == 1 && block[d] == 1) continue;
      left = joined(left, {blocks[d], 1});
      right = joined(right, {1, block[d]});
    }
    const DType dtype = promote_types(a.dtype(), b.dtype());
    return reshape(reshape(a.to(dtype), left) * reshape(b.to(dtype), right), shape);
  });
}

const Operation linalg_cross_op(linalg::cross, "linalg.cross(input, other, *, dim=-1)",
                                "The cross products of the vectors of three along dim.",
                                shapes::broadcast, in::Linalg);
Tensor linalg::cross(const Tensor& a, const Tensor& b, std::int64_t dim) {
  return linalg_cross_op.call(a, b, dim, [&] {
    check_same_dtype(a, b);
    if (a.dim() != b.dim() || a.size(dim) != 3 || b.size(dim) != 3) {
      fail<ShapeError>("shapes {} and {} need equally many dimensions, and size 3 along {}.",
                       a.shape(), b.shape(), dim);
    }
    const auto turned = [&](const Tensor& x, Int shift) {
      return roll(is_half(x.dtype()) ? x.to(float32) : x, shift, dim);
    };
    return (turned(a, -1) * turned(b, 1) - turned(a, 1) * turned(b, -1)).to(a.dtype());
  });
}

}  // namespace sievegrad
