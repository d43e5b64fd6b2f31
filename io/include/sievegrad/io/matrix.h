#pragma once

// Matrices in other programs' formats. A file that is wrong or ambiguous throws IoError, which
// names it, the line and the cause. The Python reference of the same functions lists every dialect
// that they accept.

#include <sievegrad/core/tensor.h>

#include <filesystem>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad::io {

/// The formats, with the endings of file names that imply each.
/// All but Npz may have `.gz` after them.
enum class Format : std::uint8_t {
  MatrixMarket,  ///< `.mtx`, `.mm`
  Npz,           ///< `.npz`, as SciPy's `save_npz` writes it
  Npy,           ///< `.npy`
  Smtx,          ///< `.smtx`, the patterns of the Deep Learning Matrix Collection
  Libsvm,        ///< `.libsvm`, `.svm`; for reading only
  Edges,         ///< `.edges`, `.edgelist`, `.el`; for reading only
};

/// The options of `read_matrix`.
struct ReadOptions {
  /// Unset: the file's own. That is COO for coordinates and edges, and CSR for LIBSVM and `.smtx`.
  std::optional<Layout> layout{};
  /// Unset: a binary file's own. Text gives int64 if it declares integers, else float64. A
  /// number that would become infinite in it, or that an integer dtype lacks, is refused.
  std::optional<DType> dtype{};
  /// For BSR and BSC.
  std::optional<Shape> blocksize{};
  /// Unset: what the name implies, or else Matrix Market.
  std::optional<Format> format{};
  /// For an `.npz` that holds several things: an array's name, or "adj" for the matrix whose
  /// members are `adj_data`, `adj_indices` and so on. Without an `adj_format`, `adj_indptr` means
  /// CSR.
  std::optional<std::string> name{};
};

/// Reads a matrix. Stored zeros stay, and duplicates are summed in 64 bits. The entries of a file
/// without values are 1, and LIBSVM labels are left out. Archives such as `.tar.gz` must be
/// unpacked first.
Tensor read_matrix(const std::filesystem::path& path, const ReadOptions& options = {});

/// The symmetry that a Matrix Market file declares.
enum class Symmetry : std::uint8_t { General, Symmetric, SkewSymmetric };

/// The options of `write_matrix`.
struct WriteOptions {
  /// Unset: what the name implies.
  std::optional<Format> format{};
  /// For Matrix Market: check that the matrix has it, and write one triangle.
  Symmetry symmetry = Symmetry::General;
  /// For Matrix Market and `.smtx`: write the positions alone, whatever the values.
  bool pattern = false;
};

/// Writes a matrix. Values read back to the same bits, and stored zeros stay. The file is replaced
/// whole or not at all. What the format cannot hold is refused: a mask, values in `.smtx`, and a
/// sparse tensor in `.npy`.
void write_matrix(const std::filesystem::path& path, const Tensor& x,
                  const WriteOptions& options = {});

/// The options of `read_libsvm`.
struct LibsvmOptions {
  /// Whether index 0 is the first column. Unset: only if the file uses it, or says so.
  std::optional<bool> zero_based{};
  /// Unset: as many as the largest index needs.
  std::optional<std::int64_t> columns{};
  DType dtype = float64;
  /// Whether a line starts with any number of classes, as in `2,7`, in place of one label.
  bool multilabel = false;
};

/// What `read_libsvm` returns.
struct LibsvmData {
  Tensor features;   ///< CSR, with a row for each example.
  Tensor labels;     ///< float64. With `multilabel`, CSR with a 1 at each [example, class].
  Tensor query_ids;  ///< int64; undefined if the file has no `qid`.
};

/// Reads lines of `label [qid:number] index:value ... [# comment]`, with indices in any order. It
/// refuses an index twice on a line, and a `qid` on only some lines.
LibsvmData read_libsvm(const std::filesystem::path& path, const LibsvmOptions& options = {});

/// The options of `read_edges` and `read_named_edges`.
struct EdgeListOptions {
  /// Unset: the largest node number, plus one.
  std::optional<std::int64_t> nodes{};
  Layout layout = sparse_coo;
  DType dtype = float64;
  /// False: every edge is 1, whatever weight its line holds.
  bool weighted = true;
  /// The names of the columns to take. Unset: those whose names say what they hold.
  std::optional<std::string> weight{};
  std::optional<std::string> source{};
  std::optional<std::string> target{};
  /// Names for all the columns, for a file that has none: {"source", "target", "weight", "time"}.
  std::vector<std::string> columns{};
  /// Whether the first line is a header. Unset: as the file shows, and refused if it does not.
  std::optional<bool> header{};
};

/// Reads lines of `source target [weight]` as the square matrix A[source, target]. Fields lie
/// between spaces, tabs, commas or semicolons. A header, or a comment above the first edge, may
/// name the columns. Edges are not mirrored, and the weights of repeated ones add up.
Tensor read_edges(const std::filesystem::path& path, const EdgeListOptions& options = {});

/// What `read_named_edges` returns.
struct NamedEdges {
  Tensor matrix;
  std::vector<std::string> names;  ///< The node of each row and column, in UTF-8.
};

/// Reads an edge list whose nodes have names, and numbers them in order of first appearance. A
/// number counts as a name too, so `7` and `07` are two nodes.
NamedEdges read_named_edges(const std::filesystem::path& path, const EdgeListOptions& options = {});

/// Reads an int64 vector, such as labels, from a text file with one whole number a line.
/// Lines that start with `#` and a space are skipped, and so are a header and its row numbers.
Tensor read_integers(const std::filesystem::path& path);

}  // namespace sievegrad::io
#pragma GCC visibility pop
