#include "cases.h"

namespace sievegrad::cli::builtin {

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
  cases.add("sparse.softmax", sparse_layouts(), [](X a) { return sparse::softmax(a, 1); });
  cases.add("sparse.log_softmax", sparse_layouts(), [](X a) { return sparse::log_softmax(a, 0); });
  cases.jump_from_order(1, {"normalize"});
  cases.jump_from_order(2, {"vector_norm"});
}

}  // namespace sievegrad::cli::builtin
