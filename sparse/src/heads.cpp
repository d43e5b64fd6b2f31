#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/sparse/detail/heads.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail::prim {
namespace {

using compute::Heads;

Heads transposed(const Heads& heads) { return {heads.matrix.transposed(), heads.order}; }

struct HeadSpmm {
  Heads heads;

  static std::string_view name() { return "sparse matmul by heads"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& values, const Array& x) const {
    const Array unread = UnreadProducts::result({heads.matrix.rows(), x.size(1), x.size(2)}, x);
    return unread.defined() ? unread : compute::head_spmm(heads, values, x);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& values, const Array& x) const {
    return {needs[0] ? prim::head_sddmm(heads, dy, x) : Array(),
            needs[1] ? prim::head_spmm(transposed(heads), values, dy) : Array()};
  }
};

struct HeadSddmm {
  Heads heads;

  static std::string_view name() { return "sampled matmul by heads"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& u, const Array& v) const {
    const Array unread = UnreadProducts::result({heads.matrix.stored(), u.size(1)}, u);
    return unread.defined() ? unread : compute::head_sddmm(heads, u, v);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& u, const Array& v) const {
    return {needs[0] ? prim::head_spmm(heads, dy, v) : Array(),
            needs[1] ? prim::head_spmm(transposed(heads), dy, u) : Array()};
  }
};

struct HeadSoftmax {
  Heads heads;
  Array known;

  static std::string_view name() { return "sparse.softmax by heads"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& x) const {
    // A half has lost digits that the gradient needs.
    const bool is_known = known.defined() && known.dtype() == x.dtype();
    return is_known ? known.alias() : compute::head_softmax(heads, x);
  }
  static Saved<1> save(const Array& /*x*/, const Array& y) { return {y}; }
  Array vjp(const Array& dy, const Array& y) const {
    using enum CompareOp;
    if (!is_differentiated(y, dy)) return compute::head_softmax(heads, y, dy);
    // As in the kernel, a row of NaN that the loss leaves out has no gradient.
    const Array is_unused = compare(Equal, row_totals(compute::unary(UnaryOp::Abs, dy)), 0);
    const Array kept = where(binary(BinaryOp::Minimum, is_unused, compare(NotEqual, y, y)), 0, y);
    return kept * (dy - row_totals(dy * kept));
  }

  /// For each entry, the sum of its row.
  Array row_totals(const Array& x) const {
    const Array ones =
        compute::full({heads.matrix.columns(), x.size(1), 1}, 1, x.dtype(), x.device());
    return prim::head_sddmm(heads, prim::head_spmm(heads, x, ones), ones);
  }
};

}  // namespace

Array head_spmm(const Heads& heads, const Array& values, const Array& x) {
  return cast(apply(HeadSpmm{heads}, widen(values), widen(x)), x.dtype());
}

Array head_sddmm(const Heads& heads, const Array& u, const Array& v) {
  if (heads.matrix.by_column()) return prim::head_sddmm(transposed(heads), v, u);
  return cast(apply(HeadSddmm{heads}, widen(u), widen(v)), u.dtype());
}

Array head_softmax(const Heads& heads, const Array& values, const Array& known) {
  return cast(apply(HeadSoftmax{heads, known}, widen(values)), values.dtype());
}

}  // namespace sievegrad::detail::prim
