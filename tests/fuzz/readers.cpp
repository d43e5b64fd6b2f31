// Whatever a file holds, a reader gives valid tensors or throws IoError.

#include <sievegrad/sievegrad.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zip.h>

#include <cmath>
#include <fstream>
#include <functional>
#include <regex>
#include <set>
#include <sstream>

namespace sievegrad::test {
namespace {

using Path = std::filesystem::path;

std::string reader;
Path scratch;

std::string content_of(const Path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

void put(const Path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

/// Valid parts make the same tensor again.
void check_valid(const Tensor& x) {
  const Parts parts = to_parts(x);
  if (from_parts(parts.description, parts.tensors).nnz() != x.nnz()) std::abort();
}

/// Whether the listing shows few steps, and only those whose cost follows from their operands'
/// sizes, all of which are small. Any other program may take as long as it likes.
bool is_cheap(const std::string& listing) {
  // A list of sizes is large if it has two digits in a row, five items, or two multiplications.
  static const std::regex large(R"(\[([^\]]*\d\d|([^\],]*,){4}|[^\]]*\*[^\]]*\*))");
  static const std::regex call(R"(= (?:no_grad )?([\w.]+)\()");
  static const std::set<std::string> bounded{
      "add",      "stack",     "div",       "gelu",   "index",   "linear",
      "matmul",   "mean",      "mul",       "mul_",   "permute", "sparse_coo_tensor",
      "sum",      "t",         "tanh",      "tensor", "to",      "to_dense",
      "to_parts", "to_sparse", "to_tensor", "topk",   "where",   "gt"};
  if (listing.size() > 2000 || std::regex_search(listing, large)) return false;
  return std::all_of(std::sregex_iterator(listing.begin(), listing.end(), call), {},
                     [](const std::smatch& found) { return bounded.contains(found[1]); });
}

/// Ones in the types of a program's arguments, with 4 for every symbolic size.
Tensors arguments_for(const ExportedProgram& program) {
  Tensors arguments;
  for (TensorSpec spec : program.graph_signature().input_specs) {
    if (spec.role != TensorRole::Input) break;
    for (std::int64_t& size : spec.shape) size = size < 0 ? 4 : size;
    Tensor x = ones(spec.shape, {spec.dtype});
    if (spec.layout != strided) x = x.to_sparse(spec.layout, {spec.blocksize});
    arguments.push_back(spec.is_masked ? masked::masked_tensor(x, x > 0) : x);
  }
  return arguments;
}

/// A program that loads can be listed and drawn. Lowering or running it may raise any Error.
void read_program() {
  std::optional<ExportedProgram> program;
  try {
    program = load_program(scratch, {.device = cpu});
  } catch (const IoError&) {
    return;
  }
  for (const auto& [name, x] : program->captured()) check_valid(x);
  if (program->to_dot().empty()) std::abort();
  try {
    if (program->to_mlir().empty()) std::abort();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  if (!is_cheap(to_string(*program))) return;
  Tensors results;
  try {
    const sparse::check_sparse_tensor_invariants unchecked(false);
    results = (*program)(arguments_for(*program));
    if (!results.empty() && results[0].requires_grad()) sum(results[0]).backward();
  } catch (const Error&) {
    return;
  }
  for (const Tensor& x : results) check_valid(x);
}

void read_scratch() {
  if (reader == "program") return read_program();
  using enum io::Format;
  static const std::map<std::string, io::Format> formats{{"mtx", MatrixMarket}, {"npz", Npz},
                                                         {"npy", Npy},          {"smtx", Smtx},
                                                         {"libsvm", Libsvm},    {"edges", Edges}};
  std::vector<Tensor> found;
  try {
    if (reader == "safetensors") {
      std::vector<io::Value> pending{load(scratch)};
      while (!pending.empty()) {
        const io::Value value = pending.back();
        pending.pop_back();
        if (value.kind() == io::Value::Kind::Tensor) found.push_back(value.as_tensor());
        if (value.kind() != io::Value::Kind::Dict) continue;
        for (const auto& entry : value.entries()) pending.push_back(entry.second);
      }
    } else {
      found = {reader == "idx"        ? io::read_idx(scratch)
               : reader == "integers" ? io::read_integers(scratch)
                                      : io::read_matrix(scratch, {.format = formats.at(reader)})};
    }
  } catch (const IoError&) {
    return;
  }
  for (const Tensor& x : found) check_valid(x);
}

/// With options, a dtype may also be too narrow for a value.
void read_or_refuse(const std::function<Tensors()>& read) {
  Tensors found;
  try {
    found = read();
  } catch (const IoError&) {
    return;
  } catch (const ValueError& error) {
    if (std::string_view(error.what()).find("cannot hold") == std::string_view::npos) throw;
  }
  for (const Tensor& x : found) check_valid(x);
}

void read_edges_with(const io::EdgeListOptions& options) {
  read_or_refuse([&] { return Tensors{io::read_edges(scratch, options)}; });
  read_or_refuse([&] {
    const io::NamedEdges edges = io::read_named_edges(scratch, options);
    if (std::ssize(edges.names) != edges.matrix.size(0)) std::abort();
    return Tensors{edges.matrix};
  });
}

void read_scratch_with_options() {
  if (reader == "edges") {
    read_edges_with({});
    read_edges_with({.weighted = false, .header = false});
    read_edges_with({.dtype = int64, .weight = "km"});
    read_edges_with({.source = "b", .target = "a", .header = true});
    read_edges_with({.dtype = int8, .columns = {"time", "to", "from", "w"}, .header = true});
  } else if (reader == "libsvm") {
    for (const bool multilabel : {false, true}) {
      read_or_refuse([&] {
        const io::LibsvmData data = io::read_libsvm(
            scratch, {.dtype = multilabel ? float32 : int32, .multilabel = multilabel});
        return Tensors{data.features, data.labels};
      });
    }
  } else if (reader == "npz") {
    for (const char* name : {"", "adj", "labels"}) {
      read_or_refuse([&] {
        return Tensors{
            io::read_matrix(scratch, {.dtype = int32, .format = io::Format::Npz, .name = name})};
      });
    }
  }
}

// Lengths and checksums would stop most mutations at the door. So an input is also read as the
// contents of a container, which gets the right ones.

/// The input is "@@name@content", repeated.
void put_as_zip(std::string_view input) {
  // In memory, because libzip replaces a file by renaming, and the scratch file has no folder.
  zip_source_t* memory = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_source_keep(memory);
  zip_t* archive = zip_open_from_source(memory, ZIP_TRUNCATE, nullptr);
  while (input.starts_with("@@")) {
    const std::string_view member = input.substr(2, input.find("@@", 2) - 2);
    const std::string name(member.substr(0, std::min<std::size_t>(member.find('@'), 40)));
    const std::string_view content = member.substr(std::min(name.size() + 1, member.size()));
    zip_source_t* source = zip_source_buffer(archive, content.data(), content.size(), 0);
    if (const zip_int64_t index = zip_file_add(archive, name.c_str(), source, 0); index >= 0) {
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    } else {
      zip_source_free(source);
    }
    input.remove_prefix(member.size() + 2);
  }
  if (zip_close(archive) != 0) zip_discard(archive);
  std::string bytes;
  if (zip_stat_t stat{}; zip_source_stat(memory, &stat) == 0 && zip_source_open(memory) == 0) {
    bytes.resize(stat.size);
    zip_source_read(memory, bytes.data(), bytes.size());
    zip_source_close(memory);
  }
  zip_source_free(memory);
  put(scratch, bytes);
}

/// The input is a header, a newline, and the data.
void put_as_safetensors(std::string_view input) {
  const std::size_t length = std::min(input.find('\n'), input.size());
  put(scratch, std::string(reinterpret_cast<const char*>(&length), sizeof length)
                   .append(input.substr(0, length))
                   .append(input.substr(std::min(length + 1, input.size()))));
}

std::vector<Tensor> sample_matrices() {
  const Tensor a = tensor({{1.5, 0, 0, 2}, {0, 0, 3, 0}, {0, 3, 0, 0}, {2, 0, 0, 0}});
  return {a,
          a.to(int32).to_sparse_coo(),
          a.to_sparse_csr(),
          a.to(float16).to_sparse_csc(),
          a.to_sparse_bsr({2, 2}),
          a.to_sparse_bsc({1, 2})};
}

std::vector<std::string> zip_seeds(const Path& file) {
  const auto member = [&](const std::string& name, const Literal& data) {
    io::write_matrix(file, tensor(data), {io::Format::Npy});
    return "@@" + name + ".npy@" + content_of(file);
  };
  const auto text = [](const std::string& name, const std::string& word) {
    const std::string dict =
        "{'descr':'|S" + std::to_string(word.size()) + "','fortran_order':False,'shape':()}";
    return "@@" + name + ".npy@\x93NUMPY" + std::string{1, 0, static_cast<char>(dict.size()), 0} +
           dict + word;
  };
  const std::string shape = member("shape", {2, 4});
  const std::string rows = shape + member("indptr", {0, 2, 4}) + member("indices", {0, 1, 1, 3});
  const std::string data = member("data", {1.0, 2.0, 3.0, 4.0});
  return {text("format", "csr") + rows + data + text("sievegrad_layout", "sparse_semi_structured"),
          text("format", "bsr") + rows + member("data", {{{1}}, {{2}}, {{3}}, {{4}}}) +
              text("sievegrad_layout", "sparse_bsc"),
          text("format", "coo") + shape + data + member("coords", {{0, 1, 1, 0}, {3, 2, 2, 0}}),
          member("adj_shape", {1, 2}) + member("adj_indptr", {0, 2}) +
              member("adj_indices", {1, 1}) + member("adj_data", {100, 200}) +
              member("labels", {0, 1}),
          text("format", "dia") + shape + member("data", {{1, 2}, {3, 4}}) +
              member("offsets", {-1, 0})};
}

/// Adds the file, and the same as a header, a newline and the data.
void add_container_seeds(const Path& file, std::vector<std::string>& seeds) {
  seeds.push_back(content_of(file));
  std::size_t length = 0;
  seeds.back().copy(reinterpret_cast<char*>(&length), sizeof length);
  seeds.push_back(seeds.back().substr(sizeof length).insert(length, "\n"));
}

std::vector<std::string> program_seeds(const Path& file) {
  const Tensor w = ones({4, 4}).requires_grad_();
  const Tensor tied = w.t();
  const Tensor row = w.detach().index({1});
  const Tensor holed = masked::masked_tensor(w.detach(), eye(4) > 0);
  const auto lowered = [&](const Tensors& in) {
    const Tensor y = tanh(matmul(in[0], matmul(in[1], w) + tied)) * row;
    return Tensors{mean(permute(y, {1, 0}), 0, true), where(y > 0.5, y, 2), holed.to_tensor(1),
                   sum(in[0].t()).to(float64)};
  };
  const auto other = [&](const Tensors& in) {
    const Tensor joined = stack({in[1], in[0].to_dense()}).index({1, Slice{1, 3}});
    joined *= in[0].nnz();
    const Tensor built = sparse_coo_tensor(tensor({{0, 3}, {1, 2}}), tensor({1.0, 2.0}), {4, 4});
    return Tensors{topk(joined, 2).values, built.to_dense(), to_parts(in[0]).tensors[0]};
  };
  std::vector<std::string> seeds;
  for (const Tensor& a :
       {eye(4).to_sparse_csr(), eye(4).to_sparse_coo(), ones({4, 4}).to_sparse_bsr({2, 2})}) {
    const Tensors arguments{a, ones({4, 4})};
    save_program(export_program(lowered, arguments, {.dynamic_shapes = {{0, 0, "n", 2, 0, 1, 9}}}),
                 file);
    add_container_seeds(file, seeds);
    save_program(export_program(other, arguments), file);
    add_container_seeds(file, seeds);
  }
  return seeds;
}

std::vector<std::string> safetensors_seeds(const Path& file) {
  std::vector<std::string> seeds;
  std::vector<Tensor> samples = sample_matrices();
  samples.push_back(samples[0].to_sparse(sparse_semi_structured));
  samples.push_back(stack({samples[0], samples[0] * 0}).to_sparse_csr());
  for (const Tensor& x : samples) {
    save(
        io::Dict{
            {"x", x},
            {"t", transpose(x, -2, -1)},
            {"m", masked::masked_tensor(x, x > 2)},
            {1, io::Value::tuple({io::Value(), true, 0.5, "a", UINT64_MAX, io::List{INFINITY}})}},
        file);
    add_container_seeds(file, seeds);
  }
  return seeds;
}

std::vector<std::string> seeds_for_reader(const Path& folder) {
  if (reader == "edges") {
    return {"# c\nsource,target,weight\n0,1,0.5\n\"2\",0,1e3,\n",
            "% c\r\n0\t1\r\n5 5 # loop",
            "sep=;\n;a;b;km\n0;\"x;\"\"y\"\"\";Zürich;9223372036854775807\n1;C#;z;-1\n",
            "0 1 {'km': np.int64(2), 'weight': 0.5}\n1 0 {}\n",
            "% asym weighted\n# ToNodeId src_id w time\n1 2 3 4\n1 2 1 1.2E+03\n",
            "3 2\n0 1\n1 2\n"};
  }
  if (reader == "integers") return {"# c\n3\n-1\r\n2.0e1", "\"\",\"x\"\n\"1\",3\n\"2\",4\n"};
  if (reader == "libsvm")
    return {"+1 qid:3 1:0.5 7:1D2 # c\n-1 qid:4 3:1 0:2\r\n", "2 5 3\n0,2 1:1\n 4:2\n",
            "# Column indices are zero-based\n1, 2 qid:1 1:3\n"};
  if (reader == "idx") return {std::string("\0\0\x0B\2\0\0\0\1\0\0\0\2abcd", 16)};
  const Path file = folder / ("seed." + reader);
  if (reader == "safetensors") return safetensors_seeds(file);
  if (reader == "program") return program_seeds(file);
  std::vector<std::string> seeds = reader == "npz" ? zip_seeds(file) : std::vector<std::string>();
  for (const Tensor& x : sample_matrices()) {
    if (reader == (x.is_sparse() ? "npy" : "smtx")) continue;
    io::write_matrix(file, x, {.pattern = reader == "smtx"});
    seeds.push_back(content_of(file));
  }
  if (reader == "mtx") {
    io::write_matrix(folder / "seed.mtx.gz", sample_matrices()[2],
                     {.symmetry = io::Symmetry::Symmetric, .pattern = true});
    for (const char* rest : {"array integer skew-symmetric\n2 2\n1\n",
                             "coordinate real symmetric\n%\n2 2 2\n2 1 +1D2\n1 1 0"}) {
      seeds.push_back(std::string("%%MatrixMarket matrix ") + rest);
    }
  }
  return seeds;
}

}  // namespace
}  // namespace sievegrad::test

using namespace sievegrad;

/// A folder that is the last argument gets the seeds.
extern "C" [[gnu::visibility("default")]] int LLVMFuzzerInitialize(const int* count,
                                                                   char*** arguments) {
  const std::string program = (*arguments)[0];
  test::reader = program.substr(program.rfind('_') + 1);
  test::scratch = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  set_num_threads(1);
  io::set_limits({.max_bytes = 1 << 22});
  if (const test::Path folder = (*arguments)[*count - 1]; is_directory(folder)) {
    int number = 0;
    for (const std::string& seed : test::seeds_for_reader(folder)) {
      test::put(folder / ("seed-" + std::to_string(number++)), seed);
    }
  }
  return 0;
}

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                                                     std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (test::reader == "npz" && input.starts_with("@@")) {
    test::put_as_zip(input);
  } else if ((test::reader == "safetensors" || test::reader == "program") &&
             input.starts_with("{")) {
    test::put_as_safetensors(input);
  } else {
    test::put(test::scratch, input);
  }
  test::read_scratch();
  test::read_scratch_with_options();
  return 0;
}
