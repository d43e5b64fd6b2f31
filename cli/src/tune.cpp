#include <fmt/core.h>
#include <sievegrad/sievegrad.h>

#include <set>

#include "commands.h"
#include "outputs.h"

namespace sievegrad::cli {
namespace {

/// Either a checkpoint, or every combination of the shapes, block sizes and dtypes.
struct TuneSettings {
  std::optional<std::filesystem::path> checkpoint;
  std::vector<Shape> shapes;
  std::vector<Shape> blocksizes{{16, 16}};
  std::vector<DType> dtypes{float32};
  double sparsity = 0.9;
  Device device;
  std::vector<std::pair<std::string, std::int64_t>> start;
  TuneOptions options;
};

Shape matrix_shape_from(const std::string& text) {
  const std::size_t cross = text.find('x');
  std::string rows = text.substr(0, cross);
  std::string columns = cross == std::string::npos ? "" : text.substr(cross + 1);
  if (!count()(rows).empty() || !count()(columns).empty()) {
    throw CLI::ValidationError("--shape",
                               "must be ROWSxCOLUMNS, such as 3072x768, not '" + text + "'");
  }
  return {std::stoll(rows), std::stoll(columns)};
}

std::pair<std::string, std::int64_t> parameter_from(const std::string& text) {
  const std::size_t equals = text.find('=');
  std::string value = equals == std::string::npos ? "" : text.substr(equals + 1);
  if (!number<std::int64_t>("", [](std::int64_t) { return true; })(value).empty()) {
    throw CLI::ValidationError("--start",
                               "must be NAME=NUMBER, such as depth=64, not '" + text + "'");
  }
  return {text.substr(0, equals), std::stoll(value)};
}

/// An option whose items, between commas, each go through `parse` and replace those of `list`.
template <class Item, class Parse>
CLI::Option* add_list(CLI::App& command, const std::string& flag, std::vector<Item>& list,
                      Parse parse, const std::string& meaning) {
  const std::function take = [&list,
                              parse = std::move(parse)](const std::vector<std::string>& items) {
    list.clear();
    std::ranges::transform(items, std::back_inserter(list), parse);
  };
  return command.add_option_function(flag, take, meaning)->allow_extra_args(false)->delimiter(',');
}

std::string describe_weight(const Tensor& weight) {
  const Shape block = weight.blocksize().value_or(Shape{1, 1});
  return fmt::format("{} x {} {} in {}, blocks of {} x {}, {} stored", weight.size(0),
                     weight.size(1), to_string(weight.layout()), to_string(weight.dtype()),
                     block[0], block[1], weight.nnz());
}

/// One of each kind, since layers repeat, and an optimizer's state repeats them again.
Tensors saved_block_weights(const std::filesystem::path& checkpoint, Device device) {
  Tensors weights;
  std::set<std::string> kinds;
  for (const auto& [name, saved] : load(checkpoint).tensors()) {
    if (!saved.is_sparse() || saved.dim() != 2 || !kinds.insert(describe_weight(saved)).second)
      continue;
    if (const Tensor moved = saved.to(device); is_tunable(moved)) weights.push_back(moved);
  }
  if (!weights.empty()) return weights;
  throw ValueError(fmt::format(
      "{} has no weight that can be tuned. Save a model with BSR or BSC weights in blocks such as "
      "16x16, or for a GPU with CSR, CSC or COO weights, or give --shape.",
      checkpoint.string()));
}

Tensors weights_to_tune(const TuneSettings& settings) {
  if (settings.checkpoint) return saved_block_weights(*settings.checkpoint, settings.device);
  if (settings.shapes.empty()) throw CLI::RequiredError("A checkpoint or --shape");
  Tensors weights;
  for (const Shape& shape : settings.shapes) {
    for (const Shape& block : settings.blocksizes) {
      for (const DType dtype : settings.dtypes) {
        weights.push_back(sparse::random(shape, 1 - settings.sparsity,
                                         {sparse_bsr, dtype, settings.device, false, block}));
      }
    }
  }
  return weights;
}

nlohmann::ordered_json tuned_entry(const Tensor& weight, const TunedKernel& found,
                                   std::int64_t batch) {
  const Shape block = weight.blocksize().value_or(Shape{1, 1});
  return {{"shape", {weight.size(0), weight.size(1)}},
          {"layout", to_string(weight.layout())},
          {"blocksize", {block[0], block[1]}},
          {"dtype", to_string(weight.dtype())},
          {"stored", weight.nnz()},
          {"batch", batch},
          {"kernel", found.kernel},
          {"hardware", found.hardware},
          {"parameters", found.parameters},
          {"seconds", found.seconds},
          {"default_seconds", found.default_seconds},
          {"start_seconds", found.start_seconds},
          {"search_seconds", found.search_seconds},
          {"checked", found.checked},
          {"rejected", found.rejected}};
}

std::string tuned_line(const TunedKernel& found) {
  std::string line = fmt::format("  {:<16}{:9.3f} ms, {:.2f}x the defaults' speed:", found.kernel,
                                 1e3 * found.seconds, found.default_seconds / found.seconds);
  for (const auto& [name, value] : found.parameters) line += fmt::format(" {}={}", name, value);
  if (found.rejected > 0)
    line += fmt::format(" ({} candidates gave wrong results)", found.rejected);
  return line + '\n';
}

void add_tune_options(CLI::App& command, TuneSettings& settings) {
  auto* checkpoint = command.add_option("checkpoint", settings.checkpoint,
                                        "A saved model, whose sparse weights are tuned");
  add_list(command, "--shape", settings.shapes, matrix_shape_from,
           "The shapes of random BSR weights, between commas, such as 3072x768")
      ->excludes(checkpoint);
  add_list(command, "--blocksize", settings.blocksizes, blocksize_from,
           "Their block sizes, between commas")
      ->default_str("16x16")
      ->excludes(checkpoint);
  std::map<std::string, DType> dtypes;
  for (const detail::DTypeInfo& row : detail::dtype_table) {
    if (is_floating_point(row.dtype)) dtypes.emplace(row.name, row.dtype);
  }
  const auto dtype_named = [dtypes](const std::string& name) { return dtypes.at(name); };
  add_list(command, "--dtype", settings.dtypes, dtype_named, "Their dtypes, between commas")
      ->check(CLI::IsMember(dtypes))
      ->default_str("float32")
      ->excludes(checkpoint);
  command.add_option("--sparsity", settings.sparsity, "The share of their blocks left out")
      ->transform(sparsity_share())
      ->capture_default_str()
      ->excludes(checkpoint);

  TuneOptions& options = settings.options;
  command.add_option("--batch", options.batch, "The count of dense vectors in a product")
      ->transform(count())
      ->capture_default_str();
  add_choice<TunedProduct>(command, "--product", options.product,
                           {{"linear", TunedProduct::Linear}, {"matmul", TunedProduct::Matmul}},
                           "linear(x, weight), or matmul(weight, x)")
      ->default_str("linear");
  command.add_option("--seconds", options.seconds, "About the longest search for one kernel")
      ->transform(number<double>("a number above 0", [](double value) { return value > 0; }))
      ->capture_default_str();
  add_list(command, "--start", settings.start, parameter_from,
           "Parameters to start from, between commas, such as depth=64")
      ->default_str("the defaults");
  command.add_flag_callback(
      "--dry-run", [&] { options.store = false; }, "Search, but store nothing");
  add_device_option(command, settings.device);
}

Answer tune_kernels(const TuneSettings& settings, const Invocation& call) {
  if (settings.checkpoint && settings.options.store)
    check_outputs({tuning_table_path()}, {settings.checkpoint->string()});
  const Tensors weights = weights_to_tune(settings);
  TuneOptions options = settings.options;
  for (const auto& [name, value] : settings.start) options.start[name] = value;
  auto entries = nlohmann::ordered_json::array();
  std::string text;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    call.console.err << fmt::format("tuning weight {} of {}", i + 1, weights.size()) << std::endl;
    text += describe_weight(weights[i]) + '\n';
    for (const TunedKernel& found : tune(weights[i], options)) {
      entries.push_back(tuned_entry(weights[i], found, options.batch));
      text += tuned_line(found);
    }
  }
  const std::string ending =
      options.store ? "stored in " + tuning_table_path() : "nothing was stored";
  if (!call.json) return {text + ending};
  const auto table = options.store ? nlohmann::ordered_json(tuning_table_path()) : nullptr;
  return {dumped(nlohmann::ordered_json{{"entries", entries}, {"table", table}})};
}

}  // namespace

Command tune_command(CLI::App& command) {
  return with_flags(command, add_tune_options, tune_kernels);
}

}  // namespace sievegrad::cli
