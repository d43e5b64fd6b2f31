// The commands info and convert.

#include <fmt/core.h>
#include <sievegrad/io/detail/matrix_files.h>
#include <sievegrad/io/detail/pending_file.h>
#include <sievegrad/io/picture.h>
#include <sievegrad/io/save.h>

#include "commands.h"
#include "matrix_summary.h"
#include "outputs.h"

namespace sievegrad::cli {
namespace {

using Contents = std::map<std::string, Tensor>;

struct FileSettings {
  std::string input;
  io::ReadOptions reading;
  io::EdgeListOptions edges;
  bool names = false;
  bool multilabel = false;
  std::optional<std::string> spy;
  std::string output;
  io::WriteOptions writing;
};

struct MatrixInput {
  Tensor matrix;
  /// What else the file holds, such as "labels". Empty if nothing.
  std::string extra{};
  /// The matrix's key in a saved file, and the entries that follow it there.
  std::string key = "matrix";
  io::Dict others{};
};

void add_format_flags(CLI::App& command, FileSettings& settings) {
  io::EdgeListOptions& edges = settings.edges;
  for (CLI::Option* option : {
           command.add_option("--source", edges.source, "The column of the sources"),
           command.add_option("--target", edges.target, "The column of the targets"),
           command.add_option("--weight", edges.weight, "The column of the weights"),
           command.add_flag_callback(
               "--unweighted", [&edges] { edges.weighted = false; }, "Make every edge 1"),
           command
               .add_option("--columns", edges.columns,
                           "Names for all the columns, such as source,target,weight,time")
               ->delimiter(',')
               ->allow_extra_args(false),
           command.add_flag_function(
               "--header,!--no-header", [&edges](std::int64_t count) { edges.header = count > 0; },
               "Whether the first line is a header, where the file does not show it"),
           command.add_flag("--names", settings.names,
                            "Take nodes as names, and number them in order of first appearance"),
       }) {
    option->group("Edge lists");
  }
  command
      .add_flag("--multilabel", settings.multilabel, "A line has any number of classes, as in 2,7")
      ->group("LIBSVM");
}

/// Refuses flags that are not for `format`, which is unset for a safetensors file.
void check_format_flags(const FileSettings& settings, std::optional<io::Format> format) {
  const io::EdgeListOptions& edges = settings.edges;
  if (format != io::Format::Edges &&
      (edges.source || edges.target || edges.weight || !edges.weighted || !edges.columns.empty() ||
       edges.header.has_value() || settings.names)) {
    throw ValueError(
        "--source, --target, --weight, --unweighted, --columns, --header and --names are for edge "
        "lists. If the file is one, add --format edges.");
  }
  if (format != io::Format::Libsvm && settings.multilabel) {
    throw ValueError("--multilabel is for LIBSVM files. If the file is one, add --format libsvm.");
  }
}

void add_input_options(CLI::App& command, FileSettings& settings) {
  std::map<std::string, io::Format> formats;
  for (const char* name : detail::format_names)
    formats.emplace(name, static_cast<io::Format>(formats.size()));
  command
      .add_option("file", settings.input,
                  "A .mtx, .npz, .npy, .smtx, .libsvm, .edges or .safetensors file")
      ->required();
  add_choice(command, "--format", settings.reading.format, formats,
             "The file's format, where its name does not say");
  command.add_option("--name,--tensor", settings.reading.name,
                     "The one to take from an .npz or a safetensors file");
  add_format_flags(command, settings);
}

bool is_named_safetensors(const std::filesystem::path& file) {
  return CLI::detail::to_lower(file.extension().string()) == ".safetensors";
}

/// Checkpoints go by many names, so the start counts too: a length below 2^32, and then JSON.
bool holds_safetensors(const FileSettings& settings) {
  if (settings.reading.format) return false;
  std::string start(9, ' ');
  if (std::filesystem::is_regular_file(settings.input)) {
    std::ifstream(settings.input).read(start.data(), std::ssize(start));
  }
  return is_named_safetensors(settings.input) || start.ends_with(std::string("\0\0\0\0{", 5));
}

/// Control characters in a name would act on a terminal.
std::string printable_name(const std::string& name) {
  const std::string text = dumped(nlohmann::json(name));
  return text.substr(1, text.size() - 2);
}

Contents read_tensors(const FileSettings& settings) {
  check_format_flags(settings, std::nullopt);
  const std::optional<std::string>& name = settings.reading.name;
  Contents all = load(settings.input).tensors();
  if (!name) return all;
  if (!all.contains(*name)) {
    throw ValueError(
        fmt::format("{} has no tensor '{}'. The command info lists them.", settings.input, *name));
  }
  return {{*name, all.at(*name)}};
}

const Tensor& only_tensor(const Contents& contents, const FileSettings& settings) {
  if (contents.size() == 1) return contents.begin()->second;
  throw ValueError(
      fmt::format("{} holds {} tensors. Pick one with --tensor; the command info lists them.",
                  settings.input, contents.size()));
}

/// Without `needs_others`, they may be left unread.
MatrixInput read_matrix_file(const FileSettings& settings, bool needs_others) {
  const std::string& file = settings.input;
  const io::ReadOptions& options = settings.reading;
  const io::Format format =
      options.format ? *options.format
                     : detail::format_implied_by(file).value_or(io::Format::MatrixMarket);
  check_format_flags(settings, format);
  if (options.name && format != io::Format::Npz) {
    throw ValueError("--name and --tensor are for .npz and safetensors files. Drop it.");
  }
  const DType dtype = options.dtype.value_or(float64);
  if (format == io::Format::Libsvm && (needs_others || settings.multilabel)) {
    const io::LibsvmData data =
        io::read_libsvm(file, {.dtype = dtype, .multilabel = settings.multilabel});
    return {data.features, "labels", "features",
            io::Dict{{"labels", data.labels}, {"query_ids", data.query_ids}}};
  }
  if (format != io::Format::Edges) {
    return {io::read_matrix(file, options), format == io::Format::Libsvm ? "labels" : ""};
  }
  io::EdgeListOptions edges = settings.edges;
  edges.dtype = dtype;
  if (!settings.names) return {io::read_edges(file, edges)};
  const io::NamedEdges named = io::read_named_edges(file, edges);
  return {named.matrix, "names", "matrix",
          io::Dict{{"names", io::List(named.names.begin(), named.names.end())}}};
}

/// The only tensor of a safetensors file, or the one that is named.
MatrixInput read_saved_matrix(const FileSettings& settings) {
  const Contents contents = read_tensors(settings);
  MatrixInput input{only_tensor(contents, settings)};
  if (!contents.begin()->first.empty()) input.key = contents.begin()->first;
  return input;
}

/// With one tensor, its keys stand at the top too.
std::string describe_tensors(const Contents& contents, bool json) {
  nlohmann::json all{{"tensors", nlohmann::json::object()}};
  std::string text;
  std::int64_t stored = 0;
  for (const auto& [name, tensor] : contents) {
    const nlohmann::ordered_json summary = summary_of(tensor, contents.size() == 1);
    all["tensors"][name] = summary;
    if (contents.size() == 1) all.update(summary);
    text += fmt::format("{:32} {}\n", printable_name(name), summary_line(summary));
    stored += tensor.nnz();
  }
  all["stored"] = stored;
  return json ? all.dump() : text + fmt::format("{} tensors, {} stored", contents.size(), stored);
}

std::string describe_tensor(const Tensor& x, bool json) {
  const nlohmann::ordered_json summary = summary_of(x, true);
  return json ? summary.dump() : summary_text(summary);
}

void add_info_options(CLI::App& command, FileSettings& settings) {
  add_input_options(command, settings);
  command.add_option("--spy", settings.spy, "Write the pattern as an SVG image");
}

void add_convert_options(CLI::App& command, FileSettings& settings) {
  add_input_options(command, settings);
  command
      .add_option("out", settings.output, "A .mtx, .mtx.gz, .npz, .npy, .smtx or .safetensors file")
      ->required();
  add_layout_options(command, settings.reading.layout, settings.reading.blocksize, true,
                     "The layout to convert to");
  std::map<std::string, DType> dtypes;
  for (const detail::DTypeInfo& row : detail::dtype_table) dtypes.emplace(row.name, row.dtype);
  add_choice(command, "--dtype", settings.reading.dtype, dtypes, "The dtype to convert to");
  using enum io::Symmetry;
  add_choice<io::Symmetry>(
      command, "--symmetry", settings.writing.symmetry,
      {{"general", General}, {"symmetric", Symmetric}, {"skew-symmetric", SkewSymmetric}},
      "For .mtx: check that the matrix has it, and write one triangle");
  command.add_flag("--pattern", settings.writing.pattern,
                   "For .mtx and .smtx: leave out the values");
}

Answer describe_file(const FileSettings& settings, const Invocation& call) {
  check_outputs({settings.spy}, {settings.input});
  const bool is_named = holds_safetensors(settings);
  const Contents contents =
      is_named ? read_tensors(settings) : Contents{{"", read_matrix_file(settings, false).matrix}};
  if (settings.spy) {
    detail::PendingFile image(*settings.spy);
    image.write(io::pattern_svg(only_tensor(contents, settings)) + "\n");
    image.commit();
  }
  if (is_named && (call.json || contents.size() != 1))
    return {describe_tensors(contents, call.json)};
  const Tensor& x = only_tensor(contents, settings);
  return {describe_tensor(x, call.json) + (call.json ? "" : "\n" + io::pattern_text(x))};
}

Answer convert_file(const FileSettings& settings, const Invocation& call) {
  check_outputs({settings.output}, {settings.input});
  const bool saves = is_named_safetensors(settings.output);
  const MatrixInput input =
      holds_safetensors(settings) ? read_saved_matrix(settings) : read_matrix_file(settings, saves);
  const Tensor x = detail::in_asked_form(input.matrix.detach(), settings.reading);
  if (!saves) {
    io::write_matrix(settings.output, x, settings.writing);
    if (!input.extra.empty()) {
      call.console.err << "the " << input.extra
                       << " are left out; a .safetensors file would keep them\n";
    }
  } else if (settings.writing.pattern || settings.writing.symmetry != io::Symmetry::General) {
    throw ValueError("--pattern and --symmetry are not for safetensors files. Drop them.");
  } else {
    io::Dict entries{{input.key, x}};
    entries.insert(entries.end(), input.others.begin(), input.others.end());
    save(entries, settings.output);
  }
  return {describe_tensor(x, call.json)};
}

}  // namespace

Command info_command(CLI::App& command) {
  return with_flags(command, add_info_options, describe_file);
}

Command convert_command(CLI::App& command) {
  return with_flags(command, add_convert_options, convert_file);
}

}  // namespace sievegrad::cli
