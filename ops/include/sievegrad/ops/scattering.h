#pragma once

// Reading and writing at positions that tensors list. Positions are int32 or int64, and checked.
// Results are new tensors, and the same on every run however positions repeat.

#include <sievegrad/core/tensor.h>

#pragma GCC visibility push(default)
namespace sievegrad {

/// out[i, j] = x[index[i, j], j] for dim 0, and likewise. `x` has any layout; the result is
/// strided.
Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index);

/// NumPy's indexing by arrays, with an undefined tensor for `:`. Integer arrays broadcast, and
/// count from the end if negative; a bool array stands for the coordinates of its true elements.
/// `x` has any layout. The result is strided if every dimension is indexed, unless the arrays are
/// crossed: each varies along dimensions of its own, as a column of rows and a row of columns do.
Tensor index(const Tensor& x, const std::vector<Tensor>& indices);

/// `x` with `values`, broadcast, at `index(x, indices)`: the last for each position, or with
/// `accumulate` added to what is there. This and the functions from here to `index_add_` take plain
/// strided tensors.
Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate = false);
/// The same in place. It returns `x`. Outside the graph, it costs just the rows that it writes.
Tensor index_put_(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                  bool accumulate = false);

/// out[index[i, j], j] = source[i, j] for dim 0, and likewise. The last one wins.
Tensor scatter(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& source);
/// The same with +=.
Tensor scatter_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source);

/// How `scatter_reduce` combines values.
enum class ScatterReduce : std::uint8_t { Sum, Prod, Mean, Amax, Amin };

/// Reduces what arrives at each position, and with `include_self` what was there. Positions at
/// which nothing arrives stay as they are. Ties share the gradient.
Tensor scatter_reduce(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                      ScatterReduce reduce, bool include_self = true);

/// out[index[i]] += alpha source[i] along `dim`.
Tensor index_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha = 1);

/// The four above in place, at the cost of what they touch. They return `x`.
Tensor scatter_(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& source);
Tensor scatter_add_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source);
Tensor scatter_reduce_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                       ScatterReduce reduce, bool include_self = true);
Tensor index_add_(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                  Scalar alpha = 1);

/// How often each number from 0 on occurs in a vector, or the sum of its `weights`: in float64
/// unless they are floating. Either vector may be sparse or masked, and a term counts where both
/// are present. The result is strided.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, std::int64_t minlength = 0);

/// int64 rows with a 1 at each class. `num_classes` defaults to the largest class plus one.
Tensor one_hot(const Tensor& classes, std::optional<std::int64_t> num_classes = {});

}  // namespace sievegrad
#pragma GCC visibility pop
