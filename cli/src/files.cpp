#include "files.h"

#include <fmt/core.h>
#include <sievegrad/io/detail/matrix_files.h>
#include <sievegrad/io/detail/pending_file.h>
#include <sievegrad/io/picture.h>
#include <sievegrad/io/save.h>

#include "matrix_summary.h"
#include "outputs.h"

namespace sievegrad::cli {
namespace {

using Contents = std::map<std::string, Tensor>;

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
  add_format_flags(command, settings.flags);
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
  const std::string text =
      nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return text.substr(1, text.size() - 2);
}

Contents read_tensors(const FileSettings& settings) {
  check_format_flags(settings.flags, std::nullopt);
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

/// Of a safetensors file, the only tensor, or the one that is named.
MatrixInput read_input(const FileSettings& settings, bool needs_others) {
  if (!holds_safetensors(settings)) {
    return read_matrix_input(settings.input, settings.reading, settings.flags, needs_others);
  }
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

}  // namespace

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

std::string describe_file(const FileSettings& settings, bool json) {
  check_outputs({settings.spy}, {settings.input});
  const bool is_named = holds_safetensors(settings);
  const Contents contents =
      is_named ? read_tensors(settings) : Contents{{"", read_input(settings, false).matrix}};
  if (settings.spy) {
    detail::PendingFile image(*settings.spy);
    image.write(io::pattern_svg(only_tensor(contents, settings)) + "\n");
    image.commit();
  }
  if (is_named && (json || contents.size() != 1)) return describe_tensors(contents, json);
  const Tensor& x = only_tensor(contents, settings);
  return describe_tensor(x, json) + (json ? "" : "\n" + io::pattern_text(x));
}

std::string convert_file(const FileSettings& settings, bool json, const Console& console) {
  check_outputs({settings.output}, {settings.input});
  const bool saves = is_named_safetensors(settings.output);
  const MatrixInput input = read_input(settings, saves);
  const Tensor x = detail::in_asked_form(input.matrix.detach(), settings.reading);
  if (!saves) {
    io::write_matrix(settings.output, x, settings.writing);
    if (!input.extra.empty()) {
      console.err << "the " << input.extra
                  << " are left out; a .safetensors file would keep them\n";
    }
  } else if (settings.writing.pattern || settings.writing.symmetry != io::Symmetry::General) {
    throw ValueError("--pattern and --symmetry are not for safetensors files. Drop them.");
  } else {
    io::Dict entries{{input.key, x}};
    entries.insert(entries.end(), input.others.begin(), input.others.end());
    save(entries, settings.output);
  }
  return describe_tensor(x, json);
}

}  // namespace sievegrad::cli
