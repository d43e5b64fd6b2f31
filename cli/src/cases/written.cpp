// The cases that an operation's definition does not give, for want of arguments or of layouts.

#include "cases.h"

namespace sievegrad::cli::builtin {
namespace {

Layouts plain_layouts() {
  return {"strided", "coo", "csr", "csc", "bsr", "bsc", "semi_structured"};
}
Layouts sparse_layouts() { return {"coo", "csr", "csc", "bsr", "bsc", "semi_structured"}; }

Tensor probability(X a) { return a.with_values((below_one(a).flat_values() + 1) / 2); }

/// Three positions, of which two are the same.
Tensor first_and_last(Int size, Device device) {
  return tensor(std::vector<Int>{size - 1, 0, size - 1}, {.device = device});
}

void add_elementwise(Cases& cases) {
  cases.add("pow", every_layout(), [](X a) { return pow(a, 3); });
  cases.add("clamp", every_layout(), [](X a) { return clamp(a, -0.5, 0.5); });
  cases.add("div", every_layout(), {Operand::Row}, [](In in) { return in[0] / in[1]; });
  cases.add("floor_divide", filling(), {Operand::Row},
            [](In in) { return floor_divide(in[0], in[1]); });
  cases.add("remainder", filling(), {Operand::Row}, [](In in) { return remainder(in[0], in[1]); });
  cases.add("where", every_layout(), {Operand::Alike},
            [](In in) { return where(in[1].detach() > 0, in[0], in[1]); });
  cases.add("mul_", every_layout(), {Operand::Row}, [](In in) { return in[0].clone() *= in[1]; });
  cases.jump_from_order(1, {"floor_divide", "remainder", "where"});
  cases.jump_from_order(2, {"clamp"});
}

void add_reductions(Cases& cases) {
  cases.add("vector_norm", every_layout(), [](X a) { return vector_norm(a, 3, 0); });
  cases.add("normalize", every_layout(), [](X a) { return normalize(a, {.dims = 0}); });
  cases.derive("sparse.softmax", sparse_layouts());
  cases.derive("sparse.log_softmax", sparse_layouts());
  cases.jump_from_order(1, {"normalize"});
  cases.jump_from_order(2, {"vector_norm"});
}

void add_shaping(Cases& cases) {
  cases.derive("cat", every_layout());
  cases.derive("block_diag", every_layout());
  cases.add("stack", every_layout(), [](X a) { return stack({a, square(a)}); });
  cases.add("reshape", every_layout(), [](X a) { return reshape(a, {a.size(1), a.size(0)}); });
  cases.add("squeeze", every_layout(), [](X a) { return squeeze(unsqueeze(a, 0), 0); });
  cases.add("expand", every_layout(), [](X a) { return expand(a, {2, -1, -1}); });
  cases.add("transpose", every_layout(), [](X a) { return a.t(); });
  cases.add("permute", every_layout(), [](X a) { return permute(unsqueeze(a, 0), {2, 0, 1}); });
  cases.add("index", every_layout(), [](X a) {
    return a.index({Slice{.step = 2}, Slice{.step = 3}});
  });
  cases.add("slice", every_layout(), [](X a) { return slice(a, 1, {.step = 2}); });
  cases.add("narrow", every_layout(), [](X a) { return narrow(a, 0, 0, (a.size(0) + 1) / 2); });
  cases.add("select", every_layout(), [](X a) { return select(a, 0, 0); });
  cases.add("to_sparse", every_layout(), [](X a) { return positive(a).to_sparse_csc(); });
  cases.add("with_values", every_layout(), positive);
  cases.add("sparse_mask", every_layout(),
            [](X a) { return a.sparse_mask(ones_like(a).get_data().to_sparse_csc()); });
  cases.add("as_masked_tensor", every_layout(),
            [](X a) { return masked::as_masked_tensor(a, tril(ones_like(a, {boolean}))); });
  const Layouts masked{"masked", "masked-csr"};
  cases.add("to_tensor", masked, [](X a) { return a.to_tensor(0); });
  cases.derive("forward_fill", masked);
  cases.add("index_put_", {"strided", "masked"}, {Operand::Row},
            [](In in) { return in[0].clone().index_put_({0}, in[1]); });
  cases.add("sparse_csr_tensor", {"csr"}, [](X a) {
    return sparse_csr_tensor(a.crow_indices(), a.col_indices(), a.values(), a.shape());
  });
}

void add_positions(Cases& cases) {
  const auto rows = [](X a) { return first_and_last(a.size(0), a.device()); };
  const auto three_rows = [=](X a) { return expand(unsqueeze(rows(a), 1), {3, a.size(1)}); };
  const auto source = [=](X a) { return sin(index_select(a, 0, rows(a))); };
  cases.add("index_select", every_layout(), [=](X a) { return index_select(a, 0, rows(a)); });
  cases.add("gather", every_layout(), [=](X a) { return gather(a, 0, three_rows(a)); });
  cases.add("index/arrays", every_layout(), [=](X a) {
    return index(a, {rows(a), first_and_last(a.size(1), a.device())});
  });
  cases.add("flip", every_layout(), [](X a) { return flip(a, 0); });
  cases.add("roll", every_layout(), [](X a) { return roll(a, 1, 0); });
  cases.add("repeat", every_layout(), [](X a) { return repeat(a, {1, 2}); });
  cases.add("pad", every_layout(), [](X a) { return pad(a, {1, 2}); });
  cases.add("repeat_interleave", every_layout(), [](X a) { return repeat_interleave(a, 2, 0); });
  cases.derive("sort", {"strided", "masked"});
  cases.add("index_add", {"strided"}, [=](X a) { return index_add(a, 0, rows(a), source(a)); });
  cases.add("scatter_reduce", {"strided"}, [=](X a) {
    return scatter_reduce(a, 0, three_rows(a), cos(index_select(a, 0, rows(a))),
                          ScatterReduce::Prod);
  });
  cases.add("einsum", {"strided"}, {Operand::Thin, Operand::Tall},
            [](In in) { return einsum("ij,jk,ik->k", in); });
  cases.add("topk", {"strided", "masked"}, [](X a) { return topk(a, 1).values; });
  cases.add("scatter", {"strided"}, [=](X a) { return scatter(a, 0, three_rows(a), source(a)); });
  cases.add("scatter_add", {"strided"},
            [=](X a) { return scatter_add(a, 0, three_rows(a), source(a)); });
  cases.add("index_put", {"strided"}, [=](X a) { return index_put(a, {rows(a)}, source(a)); });
  cases.add("bincount", {"strided"},
            [=](X a) { return bincount(flatten(three_rows(a)), flatten(source(a))); });
  cases.add("split", every_layout(), [](X a) { return split(a, (a.size(0) + 1) / 2).back(); });
  cases.add("chunk", every_layout(), [](X a) { return chunk(a, 2, 1).back(); });
  cases.add("unbind", every_layout(), [](X a) { return unbind(stack({a, square(a)})).back(); });
  cases.add("sparse.topk", {"strided", "coo", "csr"},
            [](X a) { return sparse::topk(a, 1).to_dense(); });
  cases.add("sparse.linear_topk", {"strided"}, {Operand::Thin},
            [](In in) { return sparse::linear_topk(in[0], in[1].t(), {}, 1).to_dense(); });
  cases.jump_from_order(1, {"sparse.topk", "sparse.linear_topk"});
  cases.jump_from_order(2, {"sort", "topk"});
}

/// The leading square of `a`, scaled, with 4 added to its diagonal so that it is far from singular.
Tensor regular(X a) {
  const Int side = std::min(a.size(0), a.size(1));
  const Tensor corner = a.index({Slice{.stop = side}, Slice{.stop = side}});
  const Tensor scale = sqrt(sum(square(corner)) + 1);
  return corner / scale + sparse::eye(side, sparse_csr, {a.dtype(), a.device()}) * 4;
}

/// A corner of `a`, for operations whose cost is cubic.
Tensor small(X a) { return a.index({Slice{.stop = 32}, Slice{.stop = 32}}); }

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
  cases.add("linalg.eigsh", plain_layouts(), [](X a) {
    // A star graph's Laplacian sets the first eigenvalue apart, and spreads its vector over every
    // row, so that each entry of a has a slope to check.
    const Int side = std::min(a.size(0), a.size(1));
    const Tensor identity = sparse::eye(side, sparse_csr, {a.dtype()});
    const Tensor half = regular(a).to(cpu) - identity * 3;
    const Tensor spokes = identity - matmul(ones({side, 1}, {a.dtype()}).to_sparse_csr(),
                                            identity.index({Slice{.stop = 1}}));
    const auto [values, vectors] =
        linalg::eigsh(half + half.t() + matmul(spokes.t(), spokes) * 5, 1);
    return cat({values, flatten(vectors)}).to(a.device());
  });
  cases.add("linalg.solve_triangular", plain_layouts(), {Thin},
            [=](In in) { return linalg::solve_triangular(regular(in[0]), right_side(in), {}); });
  cases.add("scaled_dot_product_attention", plain_layouts(), {Tall, Thin, Thin}, [](In in) {
    return scaled_dot_product_attention(in[1], in[2], in[3],
                                        {.attn_mask = ones_like(in[0], {boolean}), .bias = in[0]});
  });
  // Sparse matrices are factorised on the CPU alone.
  const auto on_host = [](X a) { return regular(a).to(cpu); };
  cases.add("logdet", plain_layouts(), [=](X a) { return logdet(on_host(a) / 4).to(a.device()); });
  cases.add("linalg.slogdet", plain_layouts(),
            [=](X a) { return linalg::slogdet(on_host(a) / -4).logabsdet.to(a.device()); });
  cases.add("linalg.selected_inverse", plain_layouts(),
            [=](X a) { return linalg::selected_inverse(on_host(a)).to(a.device()); });
  cases.add("linalg.inv", {"strided"}, [](X a) { return linalg::inv(regular(small(a))); });
  // Near the identity, so that the determinant is near 1 at any size.
  cases.add("linalg.det", {"strided"}, [](X a) { return linalg::det(regular(small(a)) / 4); });
  cases.jump_from_order(2, {"sparse.mm"});
}

void add_images(Cases& cases) {
  const Layouts whole{"strided", "masked"};
  const auto image = [](X a) { return unsqueeze(a, 0); };
  cases.add("conv1d", every_layout(), {Operand::Thin},
            [](In in) { return conv1d(in[1], unsqueeze(in[0], 2), {}, {.padding = 1}); });
  cases.add("conv2d", every_layout(), {Operand::Thin}, [=](In in) {
    return conv2d(image(in[1]), reshape(in[0], {in[0].size(0), 1, -1, 1}), {}, {.padding = 1});
  });
  cases.add("max_pool2d", whole, [=](X a) { return max_pool2d(image(a), 2, {.padding = 1}); });
  cases.add("avg_pool2d", whole, [=](X a) { return avg_pool2d(image(a), 3, {2, 1}); });
  cases.add("adaptive_avg_pool2d", whole, [=](X a) { return adaptive_avg_pool2d(image(a), 3); });
  cases.add("batch_norm", filling(), {Operand::Row},
            [](In in) { return batch_norm(in[0], {.weight = in[1], .training = true}); });
  cases.add("adaptive_max_pool2d", whole, [=](X a) { return adaptive_max_pool2d(image(a), 3); });
  cases.add("max_pool1d", whole, [](X a) { return max_pool1d(a, 2, {.padding = 1}); });
  cases.add("avg_pool1d", whole, [](X a) { return avg_pool1d(a, 3, {2, 1}); });
  cases.add("adaptive_avg_pool1d", whole, [](X a) { return adaptive_avg_pool1d(a, 3); });
  cases.add("adaptive_max_pool1d", whole, [](X a) { return adaptive_max_pool1d(a, 3); });
  cases.jump_from_order(2,
                        {"max_pool1d", "max_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d"});
}

void add_network(Cases& cases) {
  using enum Operand;
  const LossOptions each{Reduction::None};
  cases.add("layer_norm", filling(), {Row, Row}, [](In in) {
    return layer_norm(in[0], in[0].size(1), {in[1], in[2]});
  });
  cases.add("embedding", {"strided"}, [](X a) {
    return embedding(first_and_last(a.size(0), a.device()), a, {.sparse = true});
  });
  cases.add("embedding_bag", {"strided"}, [](X a) {
    return embedding_bag(unsqueeze(first_and_last(a.size(0), a.device()), 0), a);
  });
  cases.add("mse_loss", filling(), {Alike}, [=](In in) { return mse_loss(in[0], in[1], each); });
  // The target keeps away from the input, where the loss has a kink.
  cases.add("l1_loss", filling(), {Alike},
            [=](In in) { return l1_loss(in[0], in[1] + 0.25, each); });
  cases.add("smooth_l1_loss", filling(), {Alike}, [](In in) {
    return smooth_l1_loss(in[0], in[1], {Reduction::None, 0.5});
  });
  cases.add("huber_loss", filling(), {Alike},
            [](In in) { return huber_loss(in[0], in[1], {Reduction::None}); });
  cases.add("kl_div", filling(), {Alike},
            [](In in) { return kl_div(in[0], probability(in[1]), {KLDivReduction::None}); });
  cases.add("binary_cross_entropy", filling(), {Alike}, [=](In in) {
    return binary_cross_entropy(probability(in[0]), probability(in[1]), each);
  });
  cases.add("binary_cross_entropy_with_logits", filling(), {Alike}, [=](In in) {
    return binary_cross_entropy_with_logits(in[0], probability(in[1]), each);
  });
  const auto classes = [](X a) {
    return remainder(arange(a.size(0), {.device = a.device()}), a.size(1));
  };
  cases.add("cross_entropy", filling(), [=](X a) {
    return cross_entropy(a, classes(a), {Reduction::None, {}, 0, 0.1});
  });
  cases.add("nll_loss", filling(), [=](X a) { return nll_loss(a, classes(a), {Reduction::None}); });
}

/// One hidden unit, whose gates weigh the input by multiples of `row`.
nn::CellParameters unit_cell(X row, Int gates) {
  const Tensor factors = arange(1, gates + 1, 1, {row.dtype(), row.device()}) / gates;
  return {outer(factors, row) / row.size(0), unsqueeze(factors, 1)};
}

void add_sequences(Cases& cases) {
  const Layouts whole{"strided", "masked"};
  const auto two_steps = [](X a) { return stack({a, -a}); };
  cases.add("gru", whole, {Operand::Row},
            [=](In in) { return nn::gru(two_steps(in[0]), {}, unit_cell(in[1], 3)).output; });
  cases.add("lstm", whole, {Operand::Row},
            [=](In in) { return nn::lstm(two_steps(in[0]), {}, unit_cell(in[1], 4)).output; });
  cases.add("group_norm", filling(), {Operand::Row, Operand::Row}, [](In in) {
    return group_norm(in[0], 1, {in[1], in[2]});
  });
  cases.add("pad_sequence", whole, [](X a) {
    return masked::pad_sequence({a, narrow(a, 0, 0, 1)});
  });
}

}  // namespace

void add_written(Cases& cases) {
  for (const auto add : {add_elementwise, add_reductions, add_shaping, add_positions, add_products,
                         add_images, add_network, add_sequences})
    add(cases);
}

}  // namespace sievegrad::cli::builtin
