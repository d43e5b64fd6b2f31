#include "cases.h"

namespace sievegrad::cli::builtin {
namespace {

/// The leading square of `a`, scaled, with 4 added to its diagonal so that it is far from singular.
Tensor regular(X a) {
  const Int side = std::min(a.size(0), a.size(1));
  const Tensor corner = a.index({Slice{.stop = side}, Slice{.stop = side}});
  const Tensor scale = sqrt(sum(square(corner)) + 1);
  return corner / scale + sparse::eye(side, sparse_csr, {a.dtype(), a.device()}) * 4;
}

/// A corner of `a`, for operations whose cost is cubic.
Tensor small(X a) { return a.index({Slice{.stop = 32}, Slice{.stop = 32}}); }

}  // namespace

void add_products(Cases& cases) {
  using enum Operand;
  cases.add("matmul", every_layout(), {Thin}, [](In in) { return matmul(in[0], in[1]); });
  cases.add("matmul/transposed", every_layout(), {Tall},
            [](In in) { return matmul(in[1].t(), in[0]); });
  cases.add("matmul/alike", every_layout(), {Alike},
            [](In in) { return matmul(in[0].t(), in[1]); });
  cases.add("bmm", every_layout(), {Thin}, [](In in) {
    return bmm(stack({in[0], -in[0]}), stack({in[1], in[1]}));
  });
  cases.add("addmm", every_layout(), {Thin, Tall}, [](In in) {
    return addmm(in[2], in[0], in[1], {0.5, 2});
  });
  cases.add("linear", every_layout(), {Thin, Tall},
            [](In in) { return linear(in[1].t(), in[0], select(in[2], 1, 0)); });
  cases.add("sparse.sampled_addmm", sparse_layouts(), {Tall, Thin},
            [](In in) { return sparse::sampled_addmm(in[0], in[1], in[2].t()); });
  cases.add("sparse.scatter_mm", {"strided"}, {Thin}, [](In in) {
    const Tensor listed =
        tensor(std::vector<Int>{2, 0, 1, 0, 1, 0, 2, 1, 1}, {.device = in[0].device()});
    return sparse::scatter_mm(stack({in[0], square(in[0])}), stack({in[1], -in[1]}),
                              reshape(listed, {3, 3}), 3);
  });
  cases.add("sparse.semi_structured_mm", {"semi_structured"}, {Thin, Tall}, [](In in) {
    return sparse::semi_structured_mm(in[0], in[1],
                                      {select(in[2], 1, 0), select(in[2], 1, 1), true});
  });
  cases.add("sparse.to_sparse_semi_structured", {"semi_structured"}, [](X a) {
    return sparse::to_sparse_semi_structured(a.to_dense(), ones_like(a, {boolean}));
  });
  cases.add("sparse.mm", sparse_layouts(), {Thin}, [](In in) {
    using enum sparse::Reduce;
    return cat({sparse::mm(in[0], in[1], Mean), sparse::mm(in[0], in[1], Amax),
                sparse::mm(in[0], in[1], Amin)});
  });
  const auto right_side = [](In in) {
    return narrow(in[1], 0, 0, std::min(in[0].size(0), in[0].size(1)));
  };
  cases.add("linalg.solve", plain_layouts(), {Thin}, [=](In in) {
    try {
      return linalg::solve(regular(in[0]), right_side(in), {linalg::Method::Lu});
    } catch (const DeviceError&) {  // Not every device has direct solves.
      return linalg::solve(regular(in[0]), right_side(in), {linalg::Method::Bicgstab, 1e-14});
    }
  });
  cases.add("linalg.solve_triangular", plain_layouts(), {Thin},
            [=](In in) { return linalg::solve_triangular(regular(in[0]), right_side(in), {}); });
  cases.add("scaled_dot_product_attention", plain_layouts(), {Tall, Thin, Thin}, [](In in) {
    return scaled_dot_product_attention(in[1], in[2], in[3],
                                        {.attn_mask = ones_like(in[0], {boolean}), .bias = in[0]});
  });
  cases.add("linalg.inv", {"strided"}, [](X a) { return linalg::inv(regular(small(a))); });
  // Near the identity, so that the determinant is near 1 at any size.
  cases.add("linalg.det", {"strided"}, [](X a) { return linalg::det(regular(small(a)) / 4); });
  cases.jump_from_order(2, {"sparse.mm"});
}

}  // namespace sievegrad::cli::builtin
