#pragma once

// Writes MLIR, in the forms that its sparsifier is known to lower.

#include "graph.h"

namespace sievegrad::detail::program {

struct Encoding {
  Layout layout = strided;
  Shape blocksize{};  ///< Of BSR and BSC.
  DType index_dtype = int64;

  bool operator==(const Encoding&) const = default;
};

/// A step that cannot read a sparse layout directly converts it to this one.
inline const Encoding csr_encoding{sparse_csr};

/// A plain tensor in MLIR.
struct Ssa {
  bool is_sparse() const { return encoding.layout != strided; }
  bool has_blocks() const { return Form{encoding.layout}.has_blocks(); }
  Int rank() const { return std::ssize(shape); }

  DType dtype = float32;
  Sizes shape{};
  Encoding encoding{};
  std::string name{};
};

/// A masked tensor's data is zero at its absent entries.
struct Lowered {
  Ssa data;
  std::optional<Ssa> mask{};
};

/// A tensor, with the loop that runs along each dimension. A loop of -1 reads position 0 alone.
struct Access {
  Ssa tensor;
  Dims loops;
};

using Scalars = std::vector<std::string>;
using Formula = std::function<std::string(const Scalars&)>;
inline std::string first_element(const Scalars& elements) { return elements[0]; }

/// Whether a result has entries where just the left, or just the right, sparse operand has one.
struct Lone {
  bool left = false;
  bool right = false;
};

class MlirWriter {
 public:
  /// Throws an ExportError about the `subject`.
  [[noreturn]] void refuse(std::string_view reason) const;
  Encoding encoding_of(const Type& type) const;

  Ssa argument(DType dtype, const Type& type);
  void comment(const std::string& text);
  std::string finish(const std::vector<Ssa>& results);

  // Scalars.
  /// Such as `arith.addf a, b : f32`.
  std::string apply(std::string_view operation, const Scalars& operands, DType dtype);
  std::string constant(double value, DType dtype);
  std::string size_as(const Size& size, DType dtype);
  std::string cast(const std::string& value, DType from, DType to);
  /// `operation` as a reduction that visits stored entries alone.
  std::string stored_fold(std::string_view operation, const Scalars& operands, double neutral,
                          DType dtype);

  // Tensors.
  Ssa converted(const Ssa& x, const Encoding& encoding);
  /// A linalg.generic. Loops that the result lacks are reductions. The formula's last argument is
  /// the result's element, which in a strided one starts as `initial`.
  Ssa generic(const std::vector<Access>& inputs, const Access& result,
              std::optional<double> initial, const Formula& formula);
  /// Applies `formula` to each element, and broadcasts strided operands. The result is sparse if an
  /// operand is.
  Ssa pointwise(std::vector<Ssa> operands, const Sizes& shape, DType dtype, const Formula& formula,
                Lone lone = {});
  Ssa cast(const Ssa& x, DType dtype);

  /// What is being written, for errors.
  std::string subject;

 private:
  std::string fresh_name();
  void line(const std::string& text);
  std::string define(const std::string& text);
  /// Defines a value at the top of the function, where every region sees it.
  std::string define_first(const std::string& text);
  std::string type_of(const Ssa& x);
  std::string index_of(const Size& size);
  Dims broadcast_loops(const Ssa& x, const Sizes& shape) const;
  /// Writes a block's header, and returns its arguments.
  Scalars open_block(const std::vector<DType>& dtypes);
  std::string on_stored(const Scalars& elements, const std::vector<Ssa>& operands, DType dtype,
                        const Formula& formula, Lone lone);

  std::vector<Ssa> arguments_;
  std::map<std::string, std::string> indices_;  ///< By the text of a symbolic size.
  /// Arguments and the sizes of their cells, by the text of their stored counts.
  std::map<std::string, std::pair<Ssa, Int>> counted_;
  std::vector<Encoding> encodings_;
  std::map<std::string, std::string> conversions_;  ///< Their names, by their signatures.
  std::string preamble_;
  std::string sizes_;
  std::string body_;
  Int depth_ = 1;
  Int names_ = 0;
};

/// Refuses any dtype but float32 and float64, in which all arithmetic is written.
void check_computable(const MlirWriter& writer, DType dtype);

/// A step that is being lowered.
struct Call {
  MlirWriter& writer;
  const Step& step;
  /// The tensors among its arguments, in order.
  const std::vector<Lowered>& operands;
  const Type& result;
};

/// How steps are written, by the names of their operations.
using Lowering = std::function<Lowered(const Call&)>;
using Lowerings = std::map<std::string_view, Lowering>;
Lowerings elementwise_lowerings();
Lowerings contraction_lowerings();

/// Applies `formula` at the entries where all operands are present.
Lowered where_present(MlirWriter& writer, const std::vector<Lowered>& operands, const Type& result,
                      const Formula& formula, Lone lone);

}  // namespace sievegrad::detail::program
