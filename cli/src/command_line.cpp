#include "command_line.h"

#include <sievegrad/kernels/runtime.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <sstream>

#include "train.h"
#include "train_report.h"

namespace sievegrad::cli {
namespace {

constexpr int bad_usage_or_input = 2;

/// Accepts a whole decimal `Number` for which `holds` is true. CLI11's own ranges let NaN through,
/// and its integers wrap around.
template <class Number, class Predicate>
CLI::Validator number(const std::string& expectation, Predicate holds) {
  return CLI::Validator(
      [=](std::string& text) -> std::string {
        Number value{};
        const char* end = text.data() + text.size();
        const auto parsed = std::from_chars(text.data(), end, value);
        if (parsed.ec != std::errc() || parsed.ptr != end || !holds(value)) {
          return "must be " + expectation + ", not '" + text + "'";
        }
        if (std::is_integral_v<Number>) text = std::to_string(value);  // 010 is ten, not octal.
        return "";
      },
      "");
}

CLI::Validator count() {
  return number<std::int32_t>("a whole number from 1 to 2147483647",
                              [](std::int32_t value) { return value >= 1; });
}

/// CLI11's own splitting drops empty items, so "8,,8" would pass.
std::vector<std::int64_t> widths(const std::string& list) {
  std::vector<std::int64_t> found;
  std::istringstream items(list + ',');
  for (std::string item; std::getline(items, item, ',');) {
    if (const std::string problem = count()(item); !problem.empty()) {
      throw CLI::ValidationError("--hidden", problem);
    }
    found.push_back(std::stoll(item));
  }
  return found;
}

void add_train_options(CLI::App& command, TrainSettings& settings) {
  command.option_defaults()->always_capture_default();
  command.add_option("--model", settings.model, "The kind of model")
      ->check(CLI::IsMember({"mlp", "gcn", "gat"}));
  command
      .add_option(
          "--data", settings.data,
          "For mlp, a folder of IDX files, gzipped or not, named as MNIST's are. For gcn and gat, "
          "one with adjacency.mtx, features.mtx, labels.txt, train.txt and test.txt")
      ->default_str("Fashion-MNIST");
  command
      .add_option_function<std::string>(
          "--hidden", [&](const std::string& list) { settings.hidden = widths(list); },
          "The widths of the hidden layers, between commas")
      ->default_str("1024,1024; gcn 16; gat 8 for each of 8 heads");
  command
      .add_option("--sparsity", settings.sparsity,
                  "The share of hidden weights left out; 0 is dense")
      ->transform(number<double>("at least 0 and below 1, such as 0.9",
                                 [](double value) { return value >= 0 && value < 1; }))
      ->default_str("0.9; gcn and gat 0");
  command
      .add_option("--layout", settings.layout, "The layout of the sparse weights, or of the graph")
      ->check(CLI::IsMember({"csr", "csc", "coo"}));
  command.add_option("--rewire", settings.rewire, "How the patterns change during training")
      ->check(CLI::IsMember({"none", "set", "rigl"}));
  command.add_option("--epochs", settings.epochs, "Passes over the data")
      ->transform(count())
      ->default_str("10; gcn 200; gat 300");
  command.add_option("--batch", settings.batch, "Examples in a step")
      ->transform(count())
      ->default_str("256");
  command
      .add_option("--lr", settings.lr, "Adam's learning rate, which for mlp falls along a cosine")
      ->transform(number<double>("a finite number above 0",
                                 [](double value) { return value > 0 && std::isfinite(value); }))
      ->default_str("0.002; gcn 0.01; gat 0.005");
  command.add_option("--seed", settings.seed, "The same seed gives the same result")
      ->transform(
          number<std::uint64_t>("a whole number from 0", [](std::uint64_t) { return true; }));
  command.add_option("--device", settings.device, "cpu, cuda or cuda:n");
}

}  // namespace

int run(const std::vector<std::string>& arguments, const Console& console) {
  CLI::App app("Train with sparse parameters.", "sievegrad");
  app.set_version_flag("--version", "sievegrad " SIEVEGRAD_VERSION);
  TrainSettings settings;
  int threads = 0;
  bool json = false;
  CLI::App& command = *app.add_subcommand("train", "Train a classifier and report its accuracy");
  add_train_options(command, settings);
  command.add_option("--threads", threads, "Threads to compute on")
      ->transform(count())
      ->default_str("the cores available");
  command.add_flag("--json", json, "Print the result as one JSON object");

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (!command.parsed()) throw CLI::RequiredError("A command, such as 'sievegrad train',");
    if (threads > 0) set_num_threads(threads);
    const TrainResult result = train(settings, console);
    console.out << (json ? as_json(result) : as_text(result)) << std::endl;
    if (!console.out) throw IoError("cannot write the result to standard output.");
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request, console.out, console.err);
  } catch (const CLI::ParseError& error) {
    console.err << "sievegrad: " << error.what() << ". See --help.\n";
  } catch (const std::exception& error) {
    console.err << "sievegrad: " << error.what() << '\n';
  }
  return bad_usage_or_input;
}

}  // namespace sievegrad::cli
