// The cases of the operations that are composed of others and need arguments of their own.

#include "cases.h"

namespace sievegrad::cli::builtin {
namespace {

Layouts with_every_entry() { return {"strided", "masked"}; }

Tensor listed(const std::vector<Int>& positions, X a) {
  return tensor(positions, {.device = a.device()});
}

/// True on and below the diagonal.
Tensor lower_part(X a) { return tril(ones(a.shape(), {boolean, a.device()})); }

void add_pointwise(Cases& cases) {
  using enum Operand;
  cases.add("addcdiv", filling(), {Alike, Row}, [](In in) { return addcdiv(in[0], in[1], in[2]); });
  cases.add("fmod", filling(), {Row}, [](In in) { return fmod(in[0], in[1]); });
  cases.add("trunc_divide", filling(), {Row}, [](In in) { return trunc_divide(in[0], in[1]); });
  cases.add("xlogy", filling(), {Row}, [](In in) { return xlogy(in[0], in[1]); });
  cases.add("glu", with_every_entry(), [](X a) { return glu(cat({a, square(a)}), 0); });
  cases.add("masked_fill", with_every_entry(),
            [](X a) { return masked_fill(a, lower_part(a), 2); });
  cases.add("fill_diagonal_", {"strided"}, [](X a) { return fill_diagonal_(a.clone(), 2); });
  cases.add("gumbel_softmax", {"strided"}, [](X a) {
    Generator generator;  // A fresh one draws the same numbers at every call.
    const GeneratorGuard guard(generator);
    return gumbel_softmax(a);
  });
  cases.jump_from_order(1, {"fmod", "trunc_divide"});
}

void add_rearranging(Cases& cases) {
  using enum Operand;
  cases.add("broadcast_tensors", every_layout(), {Row}, [](In in) {
    return broadcast_tensors({unsqueeze(in[0], 0), in[1]})[0] * in[1];
  });
  cases.add("meshgrid", {"strided"}, [](X a) { return meshgrid({a[0], select(a, 1, 0)})[1]; });
  cases.add("movedim", every_layout(), [](X a) { return movedim(a, 0, 1); });
  cases.add("unflatten", every_layout(), [](X a) { return unflatten(a, 0, {1, -1}); });
  cases.add("unfold", with_every_entry(), [](X a) { return unfold(cat({a, a}), 0, 2, 1); });
  cases.add("tensor_split", every_layout(), [](X a) { return tensor_split(a, 2).front(); });
  cases.add("take", every_layout(), [](X a) { return take(a, listed({0, -1, 0}, a)); });
  cases.add("take_along_dim", every_layout(), [](X a) {
    return take_along_dim(a, unsqueeze(listed({0, 0}, a), 1), 0);
  });
  cases.add("masked_select", with_every_entry(),
            [](X a) { return masked_select(a, lower_part(a)); });
  cases.add("masked_scatter", {"strided"},
            [](X a) { return masked_scatter(a, lower_part(a), sin(a)); });
  cases.add("index_fill", every_layout(), [](X a) { return index_fill(a, 0, listed({0}, a), 0); });
  cases.add("index_copy", {"strided"}, {Row},
            [](In in) { return index_copy(in[0], 0, listed({0}, in[0]), unsqueeze(in[1], 0)); });
  cases.add("rnn.pad_sequence", {"strided"}, [](X a) {
    return nn::utils::rnn::pad_sequence({a, narrow(a, 0, 0, 1)});
  });
}

void add_multiplying(Cases& cases) {
  using enum Operand;
  cases.add("dot", every_layout(), {Row}, [](In in) { return dot(in[0][0], in[1]); });
  cases.add("mv", every_layout(), {Row}, [](In in) { return mv(in[0], in[1]); });
  cases.add("tensordot", every_layout(), {Thin},
            [](In in) { return tensordot(in[0], in[1], 1, 0); });
  cases.add("baddbmm", every_layout(), {Thin, Tall}, [](In in) {
    return baddbmm(in[2], unsqueeze(in[0], 0), unsqueeze(in[1], 0), {.alpha = 2});
  });
  cases.add("kron", every_layout(), {Thin},
            [](In in) { return kron(in[0], narrow(in[1], 0, 0, 1)); });
  cases.add("linalg.cross", {"strided"}, [](X a) {
    const Tensor vectors = stack({a, square(a), sin(a)});
    return linalg::cross(vectors, cos(vectors), 0);
  });
  cases.add("linalg.norm", every_layout(), [](X a) { return linalg::norm(a); });
  // These are cubic, so they take a corner. Its diagonal is made to dominate, with distinct
  // entries, so that the matrix is definite and its eigenvalues lie apart.
  const auto dominant = [](X a) {
    const Tensor corner = a.index({Slice{.stop = 12}, Slice{.stop = 12}});
    const Tensor rows = arange(corner.size(0), {a.dtype(), a.device()});
    const Tensor columns = arange(corner.size(1), {a.dtype(), a.device()});
    const Tensor peaks = (unsqueeze(rows, 1) == columns) * (columns + 2);
    return (corner / (4 * sqrt(sum(square(corner)) + 1)) + peaks).to(cpu);
  };
  const auto definite = [=](X a) {
    const Int side = std::min(a.size(0), a.size(1));
    const Tensor corner = dominant(a.index({Slice{.stop = side}, Slice{.stop = side}}));
    return corner + corner.t();
  };
  cases.add("linalg.cholesky", {"strided"}, [=](X a) { return linalg::cholesky(definite(a)); });
  cases.add("linalg.eigvalsh", {"strided"}, [=](X a) { return linalg::eigvalsh(definite(a)); });
  cases.add("linalg.eigh", {"strided"}, [=](X a) {
    const auto [values, vectors] = linalg::eigh(definite(a));
    return cat({unsqueeze(values, 0), vectors * diagonal(vectors)});
  });
  cases.add("linalg.qr", {"strided"}, [=](X a) {
    const auto [q, r] = linalg::qr(dominant(a));
    return cat({q, r.t()}) * sign(diagonal(r).detach());
  });
  cases.add("cdist", {"strided"}, {Thin}, [](In in) { return cdist(in[0], in[1].t()); });
  cases.add("pairwise_distance", with_every_entry(), {Row},
            [](In in) { return pairwise_distance(in[0], in[1]); });
  cases.add("cosine_similarity", with_every_entry(), {Row},
            [](In in) { return cosine_similarity(positive(in[0]), in[1]); });
}

void add_statistics(Cases& cases) {
  // The variables are two mixtures of the columns, so that the result is small for any matrix.
  const auto mixtures = [](In in) { return matmul(in[0], in[1]).t(); };
  cases.add("cov", {"strided"}, {Operand::Thin}, [=](In in) { return cov(mixtures(in)); });
  cases.add("corrcoef", {"strided"}, {Operand::Thin},
            [=](In in) { return corrcoef(mixtures(in)); });
  cases.add("diff", every_layout(), [](X a) { return diff(a); });
  cases.add("trapezoid", every_layout(), [](X a) { return trapezoid(a, {.dx = 0.5}); });
  for (const char* name : {"cummax", "cummin"}) cases.derive(name, with_every_entry());
  cases.add("kthvalue", with_every_entry(), [](X a) { return kthvalue(a, 1).values; });
  cases.add("mode", with_every_entry(), [](X a) { return mode(a).values; });
  cases.add("quantile", with_every_entry(), [](X a) { return quantile(a, 0.3, {.dim = 1}); });
  cases.jump_from_order(1, {"mode"});
  cases.jump_from_order(2, {"cummax", "cummin", "kthvalue", "quantile"});
}

}  // namespace

void add_composed(Cases& cases) {
  for (const auto add : {add_pointwise, add_rearranging, add_multiplying, add_statistics})
    add(cases);
}

}  // namespace sievegrad::cli::builtin
