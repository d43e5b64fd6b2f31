// Each differentiable operation as a function of a matrix `a`, which may be the user's and large.
// Further operands are thin, or lie on a's pattern.
#pragma once

#include <sievegrad/gradcheck/cases.h>
#include <sievegrad/sievegrad.h>

namespace sievegrad::cli::builtin {

using Int = std::int64_t;
using In = const Tensors&;
using X = const Tensor&;
using Layouts = std::vector<std::string>;

inline Layouts every_layout() { return detail::runner::gradcheck_layouts(); }
/// For operations that would fill a plain sparse tensor.
inline Layouts filling() { return {"strided", "masked", "masked-csr"}; }

enum class Operand : std::uint8_t {
  Alike,  ///< On a's pattern.
  Row,    ///< [columns], away from zero.
  Thin,   ///< [columns, 2]
  Tall,   ///< [rows, 2]
};

struct Cases {
  void add(std::string name, Layouts layouts, const std::vector<Operand>& operands,
           std::function<Tensor(In)> call);
  void add(std::string name, Layouts layouts, const std::function<Tensor(X)>& call);
  /// The case that follows from the signature of the operation `key`, or from its sample call.
  void derive(std::string_view key, Layouts layouts);

  /// Marks cases whose check of that order would find a jump at a zero or a tie.
  void jump_from_order(int order, const std::vector<std::string>& names);

  std::vector<detail::runner::NamedCase> all;
};

/// Stored values moved into a function's domain.
Tensor positive(X a);
Tensor below_one(X a);

void add_written(Cases& cases);
void add_composed(Cases& cases);

}  // namespace sievegrad::cli::builtin
