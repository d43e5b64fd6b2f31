// From a file's name to its format's reader or writer.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/detail/matrix_files.h>

#include "elements.h"
#include "formats.h"
#include "line_reader.h"
#include "stored_values.h"
#include "text_writer.h"

namespace sievegrad {

void detail::check_is_matrix(const Tensor& x, std::string_view format) {
  if (x.dim() == 2) return;
  fail<ShapeError>("{} holds a matrix, but the shape is {}. Reshape it, or use save.", format,
                   x.shape());
}

std::optional<io::Format> detail::format_implied_by(const std::filesystem::path& path) {
  using io::Format;
  std::filesystem::path name = lower_case(path.filename().string());
  const bool is_gzipped = name.extension() == ".gz";
  const std::string ending = (is_gzipped ? name.stem() : name).extension().string();
  if (ending == ".mtx" || ending == ".mm") return Format::MatrixMarket;
  if (ending == ".npz" && !is_gzipped) return Format::Npz;
  if (ending == ".npy") return Format::Npy;
  if (ending == ".smtx") return Format::Smtx;
  if (ending == ".libsvm" || ending == ".svm") return Format::Libsvm;
  if (ending == ".edges" || ending == ".edgelist" || ending == ".el") return Format::Edges;
  if (ending == ".safetensors") {
    fail<ValueError>("{} is named as a safetensors file. Use save and load for those.",
                     path.string());
  }
  return std::nullopt;
}

Tensor detail::in_asked_form(const Tensor& x, const io::ReadOptions& asked) {
  const Tensor cast = checked_cast(x, asked.dtype.value_or(x.dtype()));
  const Layout layout = asked.layout.value_or(x.layout());
  if (layout == strided && asked.blocksize) {
    fail<ValueError>("strided has no blocks. Leave out the blocksize, or use sparse_bsr.");
  }
  return layout == strided ? cast.to_dense() : cast.to_sparse(layout, {asked.blocksize});
}

namespace io {
namespace {

using namespace detail;

Tensor read_in_format(const std::filesystem::path& path, Format format,
                      const ReadOptions& options) {
  const DType dtype = options.dtype.value_or(float64);
  switch (format) {
    case Format::Npz: return read_npz(path, options);
    case Format::Npy: {
      FileSource source(path, ".npy");
      return read_npy(source);
    }
    case Format::Smtx: return read_smtx(path);
    case Format::Libsvm: return read_libsvm_features(path, dtype);
    case Format::Edges: return read_edges(path, {.dtype = dtype});
    default: return read_matrix_market(path, options.layout.value_or(sparse_coo));
  }
}

void write_npy_file(const std::filesystem::path& path, const Tensor& x) {
  if (x.is_sparse()) {
    fail<LayoutError>(
        "an .npy file would hold every entry of a {} tensor of shape {}. Write .npz, or make it "
        "strided first with to_dense().",
        x.layout(), x.shape());
  }
  const NpyContent content(x);
  TextWriter out(path);
  out.write(content.head);
  out.write(bytes_of(content.elements));
  out.commit();
}

}  // namespace

Tensor read_matrix(const std::filesystem::path& path, const ReadOptions& options) {
  const ErrorScope scope("read_matrix");
  const Format format =
      options.format ? *options.format : format_implied_by(path).value_or(Format::MatrixMarket);
  if (options.name && format != Format::Npz) {
    fail<ValueError>("a name picks from an .npz file, and {} is not read as one. Leave it out.",
                     path.string());
  }
  return in_asked_form(read_in_format(path, format, options), options);
}

void write_matrix(const std::filesystem::path& path, const Tensor& x, const WriteOptions& options) {
  const ErrorScope scope("write_matrix");
  const std::optional<Format> format = options.format ? options.format : format_implied_by(path);
  if (!format || format == Format::Libsvm || format == Format::Edges) {
    fail<ValueError>(
        "cannot write {} in that format. End its name in .mtx, .mtx.gz, .npz, .npy or .smtx.",
        path.string());
  }
  if (x.is_masked()) {
    fail<LayoutError>(
        "the format has no place for a mask. Use save, or drop it with to_tensor(fill).");
  }
  if ((options.symmetry != Symmetry::General && format != Format::MatrixMarket) ||
      (options.pattern && format != Format::MatrixMarket && format != Format::Smtx)) {
    fail<ValueError>("symmetry is for .mtx files, and pattern for .mtx and .smtx. Leave it out.");
  }
  const Tensor plain = x.detach().to(cpu);
  if (format == Format::Npz) return write_npz(path, plain);
  if (format == Format::Npy) return write_npy_file(path, plain);
  if (format == Format::Smtx) return write_smtx(path, plain, options.pattern);
  write_matrix_market(path, plain, options);
}

}  // namespace io
}  // namespace sievegrad
