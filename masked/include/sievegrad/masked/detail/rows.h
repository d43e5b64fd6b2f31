#pragma once

// A mask that is broadcast along some dimensions, the *features*, keeps or leaves out whole *rows*,
// such as the tokens of a padded batch. Operations then run on the present rows alone, which are
// listed as the cells of COO with dense dimensions are.
//
// The rows of a tensor are an array of [count, sizes...], where the sizes are the tensor's, but 1
// along the dimensions that tell rows apart. So they broadcast as their tensors do, and the
// tensor's dimension d is their dimension d + 1.

#include <sievegrad/core/detail/index_map.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/kernels/detail/op_codes.h>

#include <functional>
#include <optional>

namespace sievegrad::detail {

/// The present rows of a mask. They come in the order in which the mask lies in memory, which its
/// permutations and reshapes keep.
class Rows {
 public:
  /// The rows of `mask` are its positions along the dimensions where it is not broadcast. The
  /// ascending `positions` of the present ones are found if they are not given.
  explicit Rows(const Array& mask, const IndexMap& positions = {});

  /// For an operation that does little with each element, and so would not repay a search for rows
  /// or a transposing copy. Unset unless `x` has rows, with `features` among their features.
  static std::optional<Rows> of(const Tensor& x, const Dims& features = {});
  /// The same for a costly operation, which also takes a mask that only happens to be constant
  /// along the `features`.
  static std::optional<Rows> found_in(const Tensor& x, const Dims& features);
  /// A row for each position along `dims`, which is present if any of its entries is.
  static Rows along(const Array& mask, const Dims& dims);
  /// The rows at these ascending row-major positions of a new mask of `shape`.
  static Rows at(const std::vector<Int>& positions, const Shape& shape, Device device);

  /// With size 1 along the features.
  const Array& mask() const { return mask_; }
  const IndexMap& positions() const { return positions_; }
  Int count() const { return positions_.sources().size(0); }
  bool is_feature(Int dim) const { return mask_.size(dim) == 1; }
  /// Whether `mask` is these rows' own memory, read the same way.
  bool is_mask(const Array& mask) const;

  /// The rows of an array that broadcasts to a tensor with this mask. There is a single one if they
  /// would all be the same.
  Array gathered(const Array& x) const;
  /// The same for a strided tensor, whatever lies under its mask.
  Array gathered(const Tensor& x) const;
  /// The same, with zeros where `x` is absent.
  Array read(const Tensor& x) const;
  /// Whether `x` is strided, and present throughout these rows.
  bool are_present_in(const Tensor& x) const;

  /// The reverse of `gathered`: an array of `shape` with zeros in the absent rows. Where the shape
  /// has size 1, rows are reduced by `op`, which is Sum, Max or Min.
  Array scattered(const Array& rows, const Shape& shape, ReduceOp op = ReduceOp::Sum) const;
  /// The shape of the tensor that has these `rows`, and the reverse.
  Shape padded_shape(const Shape& rows) const;
  Shape rows_shape(const Shape& padded) const;

  /// A masked tensor that holds `rows` until its padded values are needed. Those will lie in memory
  /// as the values of `like` do, or else in row-major order.
  Tensor packed(const Array& rows, const Tensor& like = {}) const;
  /// `plain` of the rows of `x`, packed.
  Tensor mapped(const Tensor& x, const std::function<Tensor(const Tensor&)>& plain) const {
    return packed(values_of(plain(wrap(gathered(x)))));
  }

  /// Each row's row-major position along `dims`, which include all that tell rows apart.
  struct Sorted {
    Array positions;  ///< Ascending.
    IndexMap order;   ///< Gathers the rows in that order.

    std::vector<Int> positions_on_host() const;
  };
  Sorted sorted(const Dims& dims) const;
  /// Each row's sum of its coordinates times `strides`.
  Array offsets_by(const Shape& strides) const;
  /// The dimensions that tell rows apart, from the outermost in.
  const Dims& dims() const { return dims_; }

 private:
  /// `dims_`, and then the features.
  Dims rows_first() const;
  /// `positions_`, for an array of `shape`, which may have size 1 along some of `dims_`.
  IndexMap positions_in(const Shape& shape) const;

  Array mask_;
  Dims dims_;
  IndexMap positions_;
};

/// `function` of the values of any tensor, on its pattern and under its mask. It is elementwise,
/// and meets `fill` at those absent entries that it cannot be spared.
Tensor map_values(const Tensor& x, Scalar fill, const std::function<Array(const Array&)>& function);

}  // namespace sievegrad::detail
