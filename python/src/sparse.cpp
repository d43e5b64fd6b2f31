#include <sievegrad/pattern/detail/checked.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

Tensor to_sparse(X x, MaybeInt sparse_dim, Layout layout, MaybeShape blocksize,
                 MaybeInt dense_dim) {
  if (sparse_dim && (dense_dim || layout != sparse_coo || *sparse_dim < 0)) {
    throw ValueError("to_sparse: sparse_dim is a count, for sparse_coo without dense_dim.");
  }
  return x.to_sparse(layout, {blocksize, sparse_dim ? x.dim() - *sparse_dim : dense_dim});
}

template <Layout layout>
Tensor to_scalars(X x, MaybeInt dense_dim) {
  return x.to_sparse(layout, {{}, dense_dim});
}

template <Layout layout>
Tensor to_blocks(X x, const Shape& blocksize, MaybeInt dense_dim) {
  return x.to_sparse(layout, {blocksize, dense_dim});
}

constexpr const char* to_sparse_doc = R"doc(The nonzeros, or stored entries, in a sparse layout.

Note:
    - Every element of a stored block or dense slice is a stored entry. So converting to
      blocks or dense dimensions adds stored zeros, and converting back keeps them.
    - The shape must be a multiple of `blocksize`.
    - Of a masked tensor, it stores the present entries.
    - For 2:4, see `sparse.to_sparse_semi_structured`.)doc";

}  // namespace

void bind_sparse(Binder& b) {
  b.method("to_sparse_coo", unlocking(+[](X x) { return x.to_sparse_coo(); }),
           "The nonzeros, or stored entries, in COO.");
  b.method("to_sparse", unlocking(to_sparse), to_sparse_doc, "sparse_dim"_a = py::none(),
           py::kw_only(), layout_argument(sparse_coo), "blocksize"_a = py::none(),
           "dense_dim"_a = py::none());
  b.method("to_sparse_csr", unlocking(to_scalars<sparse_csr>), "to_sparse, by rows.",
           "dense_dim"_a = py::none());
  b.method("to_sparse_csc", unlocking(to_scalars<sparse_csc>), "to_sparse, by columns.",
           "dense_dim"_a = py::none());
  b.method("to_sparse_bsr", unlocking(to_blocks<sparse_bsr>), "to_sparse, by rows of blocks.",
           "blocksize"_a, "dense_dim"_a = py::none());
  b.method("to_sparse_bsc", unlocking(to_blocks<sparse_bsc>), "to_sparse, by columns of blocks.",
           "blocksize"_a, "dense_dim"_a = py::none());

  b.operation(
      "mm", +[](X x, X other) { return sparse::mm(x, other); }, "matmul of two matrices.",
      "mat2"_a);
  b.method("__matmul__", unlocking(matmul), "", py::is_operator(), "other"_a);

  b.internal("_assembler", [](X indices, const Shape& size, Layout layout, MaybeShape blocksize) {
    return py::cpp_function(
        [build = sparse::Assembler(indices, size, {layout, blocksize})](X values) {
          const Unlocked unlocked(is_long(values));
          return build(values);
        });
  });
  b.internal("_invariant_checks_enabled", sparse::invariant_checks_enabled);
  b.internal("_set_invariant_checks", sparse::set_invariant_checks);
  b.internal("_swap_thread_invariant_checks", [](std::optional<bool> enabled) {
    return std::exchange(detail::thread_checks_invariants(), enabled);
  });
}

}  // namespace sievegrad::python
