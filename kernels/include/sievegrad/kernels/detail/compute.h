#pragma once

// Kernels as functions from Arrays to a new Array, outside the graph: each works out the result's
// shape, allocates it on the operands' device and calls that device's backend. Operands may have
// any strides; callers have checked their shapes, dtypes and devices.

#include <sievegrad/core/detail/pattern.h>
#include <sievegrad/kernels/detail/array_or_number.h>
#include <sievegrad/kernels/detail/backend.h>

#include <optional>

namespace sievegrad::detail::compute {

Array empty(const Shape& shape, DType dtype, Device device);
/// Keeps the memory order of a permuted `like`, so that elementwise work stays sequential.
Array empty_like(const Array& like, DType dtype);
Array full(const Shape& shape, Scalar value, DType dtype, Device device);
Array zeros(const Shape& shape, DType dtype, Device device);
/// One number that reads as `like`'s shape, dtype and device. Elementwise functions need none: they
/// take the number itself.
Array constant_like(const Array& like, Scalar value);
/// A copy of contiguous host memory.
Array from_host(const void* data, const Shape& shape, DType dtype, Device device);
/// Memory that `owner` keeps alive, or that outlives the array.
Array borrow(const View& view, Device device, std::shared_ptr<void> owner);

/// A contiguous copy.
Array clone(const Array& x);
// These four copy only if they must.
Array contiguous(const Array& x);
Array cast(const Array& x, DType dtype);
Array transfer(const Array& x, Device device);
Array reshape(const Array& x, const Shape& shape);
/// Joins arrays of one dtype along `dim`.
Array concat(const std::vector<Array>& parts, Int dim);

// Writes into an existing array. They leave its version alone.
void copy_into(const Array& source, const Array& target);
void fill_into(Scalar value, const Array& target);
void binary_into(BinaryOp op, ArrayOrNumber a, ArrayOrNumber b, const Array& target);

/// The only element, on the host.
Scalar item(const Array& x);
/// The same, but unset on the meta device, where `item` throws.
inline std::optional<Scalar> item_if_known(const Array& x) {
  return has_values(x) ? std::optional(item(x)) : std::nullopt;
}
/// Writes the elements to host memory in row-major order.
void to_host(const Array& x, void* destination);

/// The number that an element of `dtype` would hold in place of `number`.
Scalar rounded_to(Scalar number, DType dtype);

// Elementwise, on arrays of one shape, of which `binary` and `compare` need at least one. The
// arrays have one dtype, which a number takes too, except that halves are computed in float32: they
// meet a number unrounded, and may meet float32 or the other half type, outside `where`.
Array unary(UnaryFunction f, const Array& x);
/// dy f'(x), where `read` is x or f(x), as `info_of(f.op)` says. `in_place` puts it in `dy`.
Array unary_gradient(UnaryFunction f, const Array& dy, const Array& read, bool in_place);
/// The result has the arrays' promoted dtype, or a `dtype` that is computed in the same type.
Array binary(BinaryOp op, ArrayOrNumber a, ArrayOrNumber b, std::optional<DType> dtype = {});
Array compare(CompareOp op, ArrayOrNumber a, ArrayOrNumber b);
/// Two numbers need the `dtype`.
Array where(const Array& condition, ArrayOrNumber a, ArrayOrNumber b,
            std::optional<DType> dtype = {});

/// Reduces over the ascending `dims`, which stay with size 1. Sum and Prod give int64 for integers
/// and bools, and for halves they take a `dtype` of float32, which leaves the result unrounded.
Array reduce(ReduceOp op, const Array& x, const Dims& dims, std::optional<DType> dtype = {});
Array arg_reduce(ReduceOp op, const Array& x, Int dim);
/// [batch, m, k] x [batch, k, n].
Array gemm(const Array& a, const Array& b);

CompressedRows compressed_rows(const Structure& structure);
inline CompressedRows compressed_rows(const Pattern& pattern) {
  return compressed_rows(pattern.structure());
}
/// For the product of a matrix of `rows` with `x`. A layer's row-major activations arrive
/// transposed, and should leave the same way.
Array empty_in_order_of(const Array& x, Int rows);
/// A x + bias for the matrix A of `values` on `pattern`, row- or column-major as `x` is.
/// `bias` may be undefined. An empty `tuning` leaves the route to the table, or to the backend.
Array spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& bias,
           Tuning tuning = {});
/// The entries of u v^T on `pattern`.
Array sddmm(const Pattern& pattern, const Array& u, const Array& v, Tuning tuning = {});
/// Describes one of those two to the tuner. `dense` is x or v.
BlockProblem unstructured_problem(BlockKernel kernel, const Pattern& pattern, const Array& dense);
struct SpmmGradients {
  Array values;
  Array x;
};
SpmmGradients spmm_backward(const Pattern& pattern, const Array& values, const Array& x,
                            const Array& dy);

// These two work in place; see families/mending.h. Without a pattern, `dots` is a whole matrix.
void mend_spmm(const Pattern& pattern, const Array& values, const Array& x, const Array& mask,
               const Array& y);
void mend_dots(const Pattern& pattern, const Array& u, const Array& v, const Array& mask,
               const Array& dots);

// Along `dim`; see Backend.
Array gather(const Array& x, const Array& index, Int dim = 0);
/// Zeros, with `size` along `dim`, but for x's slices at the distinct positions `index`.
Array scatter(const Array& x, const Array& index, Int size, Int dim = 0);
/// The same, into a contiguous `target` whose other slices are kept.
void scatter_into(const Array& x, const Array& index, const Array& target, Int dim = 0);
/// With Sum, Max or Min.
Array segment_reduce(ReduceOp op, const Array& x, const Array& offsets, const Array& order,
                     Int dim = 0);

// Index work on vectors; see Backend.
Array iota(Int count, Device device);
struct Sorted {
  Array keys;
  Array order;
};
Sorted sort(const Array& keys);
Array cumsum(const Array& x);
Array lower_bound(const Array& sorted, const Array& needles);
/// The count of true elements, on the host. Unset on the meta device.
std::optional<Int> count(const Array& mask);
/// The positions of the true elements. The list is empty where their count is unknown.
Array nonzero(const Array& mask);
/// The length of a list that may stem from `nonzero`. Unset if it is empty and on the meta device.
std::optional<Int> length_if_known(const Array& list);
/// Along the last dimension. It takes scores of any dtype, and k up to that dimension's size.
Array top_k(const Array& scores, Int k, bool largest = true);
/// `top_k` of x w^T + bias, of which it holds a tile at most. `bias` may be undefined.
Array product_top_k(const Array& x, const Array& w, const Array& bias, Int k);

/// Takes the next stream of the global generator.
RandomKey next_random_key();
/// Draws from the next stream.
Array random(Distribution distribution, const Shape& shape, DType dtype, Device device);
Array random(Distribution distribution, RandomKey key, const Shape& shape, DType dtype,
             Device device);
/// For a device that supports it. Returns the result and which elements were kept, which without a
/// key are given.
std::array<Array, 2> dropout(const Dropout& job, const Array& x, const Array& kept = {});

}  // namespace sievegrad::detail::compute
