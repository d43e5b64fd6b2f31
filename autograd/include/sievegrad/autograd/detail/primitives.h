#pragma once

// The differentiable operations on Arrays from which everything else is composed. They broadcast,
// but callers have checked dimensions, dtypes and devices.

#include <sievegrad/autograd/detail/graph.h>
#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/kernels/detail/array_or_number.h>
#include <sievegrad/kernels/detail/op_codes.h>

namespace sievegrad::detail::prim {

// Views. `reshape` copies where the strides leave no choice.
Array view(const Array& x);
Array reshape(const Array& x, const Shape& shape);
Array permute(const Array& x, const Dims& order);
Array swap_dims(const Array& x, Int a, Int b);
/// Swaps the last two dimensions.
Array transpose(const Array& x);
Array expand(const Array& x, const Shape& shape);
Array slice(const Array& x, const Window& window);
Array narrow(const Array& x, Int dim, Int start, Int length);
/// Reads a part whose elements are distinct. The result is a copy if strides cannot express it.
Array pick(const Array& x, const Part& part);

// Copies. All but `clone` and `concat` return `x` itself if nothing would change.
Array clone(const Array& x);
Array contiguous(const Array& x);
Array cast(const Array& x, DType dtype);
/// Casts halves to float32, in which compositions of several steps are computed.
Array widen(const Array& x);
/// Like `widen`, but it also casts integers and bools to int64.
Array summable(const Array& x);
Array transfer(const Array& x, Device device);
Array concat(const std::vector<Array>& parts, Int dim);

// A part's elements must be distinct here, and its values have its shape and the array's dtype.
/// An array of the part's whole shape, which holds `x` in the part and zeros elsewhere.
Array embed(const Array& x, const Part& part);
/// Overwrites `target`, or a part of it, if `check_write` allows. A write to a view is recorded on
/// its base.
void assign(const Array& target, const Array& source);
void assign(const Array& target, const Part& part, const Array& source);
/// Adds to a part of a gradient that `may_update` allows, in place.
void add_at(const Array& target, const Part& part, const Array& source);

// Elementwise. compute.h says how dtypes and numbers may meet.
std::string_view name_of(BinaryOp op);
Array unary(UnaryFunction f, const Array& x);
Array binary(BinaryOp op, ArrayOrNumber a, ArrayOrNumber b, std::optional<DType> dtype = {});
Array compare(CompareOp op, ArrayOrNumber a, ArrayOrNumber b);
Array where(const Array& condition, ArrayOrNumber a, ArrayOrNumber b,
            std::optional<DType> dtype = {});

/// Reduces over the ascending `dims`, which stay with size 1. Sum and Prod give int64 for integers.
Array reduce(ReduceOp op, const Array& x, const Dims& dims);
/// Whether each element of `x` is the largest or smallest one, `best`. NaN beats every number.
Array attains(const Array& x, const Array& best);
/// With a `dtype` of float32, a sum of halves stays unrounded.
Array sum(const Array& x, const Dims& dims, std::optional<DType> dtype = {});
/// Sums over the dimensions along which `shape` would be broadcast to that of `x`.
Array sum_to(const Array& x, const Shape& shape);
/// Softmax, or its logarithm, along the last dimension. Where a `mask` is given and false, a score
/// counts as -infinity, so a wholly absent row holds NaN. With the CSR matrix `rows` there is no
/// mask, and `x` holds its stored values.
Array softmax(bool log, const Array& x, const Array& mask = {}, const Pattern& rows = {});

/// [batch, m, k] x [batch, k, n].
Array gemm(const Array& a, const Array& b);
/// The differentiable `compute::convolve`. `source` names the sparse tensor, if any, whose values
/// were rearranged to give `weight`.
Array convolve(const compute::Convolution& job, const Array& weight, const Array& x,
               const Array& bias = {}, const SparseSource& source = {});

/// out[i] = x[sources[i]] along `dim`, and zero where there is no source. This and
/// `segment_sum` return `x` itself for an undefined map.
Array gather(const Array& x, const IndexMap& map, Int dim = 0);
/// `gather(reshape(x, shape), map)`, which does not copy all of `x` to read a little of it.
Array gather_reshaped(const Array& x, const Shape& shape, const IndexMap& map);
/// The `rows` of a table, whose gradient then holds those rows alone.
Array look_up(const Array& table, const Array& rows);
/// out[s] = the sum of x[i] over the i whose source is s.
Array segment_sum(const Array& x, const IndexMap& map, Int dim = 0);

}  // namespace sievegrad::detail::prim

namespace sievegrad::detail {

Array operator-(const Array& x);
Array operator+(ArrayOrNumber a, ArrayOrNumber b);
Array operator-(ArrayOrNumber a, ArrayOrNumber b);
Array operator*(ArrayOrNumber a, ArrayOrNumber b);
Array operator/(ArrayOrNumber a, ArrayOrNumber b);

}  // namespace sievegrad::detail
