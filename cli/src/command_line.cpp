#include "command_line.h"

#include <sievegrad/kernels/runtime.h>

#include <sstream>

#include "flags.h"
#include "train.h"
#include "train_report.h"
#include "tune.h"

namespace sievegrad::cli {
namespace {

constexpr int check_failed = 1;
constexpr int bad_usage_or_input = 2;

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
      ->check(CLI::IsMember({"mlp", "cnn", "gcn", "gat"}));
  command
      .add_option("--data", settings.data,
                  "For mlp and cnn, a folder of IDX files, gzipped or not, named as MNIST's are. "
                  "For gcn and gat, "
                  "one with adjacency.mtx, features.mtx, labels.txt, train.txt and test.txt")
      ->default_str("Fashion-MNIST");
  command
      .add_option_function<std::string>(
          "--hidden", [&](const std::string& list) { settings.hidden = widths(list); },
          "The widths of the hidden layers, or the channels of the residual blocks, between commas")
      ->default_str("1024,1024; cnn 32,64,128; gcn 16; gat 8 for each of 8 heads");
  command
      .add_option("--sparsity", settings.sparsity,
                  "The share of hidden weights left out; 0 is dense")
      ->transform(number<double>("at least 0 and below 1, such as 0.9",
                                 [](double value) { return value >= 0 && value < 1; }))
      ->default_str("0.9; gcn and gat 0");
  command
      .add_option("--layout", settings.layout, "The layout of the sparse weights, or of the graph")
      ->check(CLI::IsMember({"csr", "csc", "coo"}))
      ->default_str("csr; cnn coo");
  command.add_option("--rewire", settings.rewire, "How the patterns change during training")
      ->check(CLI::IsMember({"none", "set", "rigl"}));
  command.add_option("--epochs", settings.epochs, "Passes over the data")
      ->transform(count())
      ->default_str("10; gcn 200; gat 300");
  command.add_option("--batch", settings.batch, "Examples in a step")
      ->transform(count())
      ->default_str("256; cnn 128");
  command
      .add_option("--lr", settings.lr,
                  "Adam's learning rate, which for mlp and cnn falls along a cosine")
      ->transform(number<double>("a finite number above 0",
                                 [](double value) { return value > 0 && std::isfinite(value); }))
      ->default_str("0.002; cnn and gcn 0.01; gat 0.005");
  command.add_option("--seed", settings.seed, "The same seed gives the same result")
      ->transform(seed());
  command.add_option("--device", settings.device, "cpu, cuda or cuda:n");
}

void add_gradcheck_options(CLI::App& command, GradcheckSettings& settings) {
  autograd::CasePlan& plan = settings.plan;
  auto* script = command.add_option("case", settings.script,
                                    "FILE.py:CASE, a function that returns (function, inputs)");
  auto* plugin =
      command
          .add_option("--plugin", settings.plugin, "A shared library of SIEVEGRAD_GRADCHECK_CASEs")
          ->excludes(script);
  auto* all = command.add_flag("--all", settings.all, "Every built-in operation, in every layout")
                  ->excludes(script, plugin);
  command.add_option("--op", plan.names, "Just this case; may be repeated")
      ->allow_extra_args(false)
      ->excludes(all);
  command.add_flag("--list", settings.list, "Print the cases' names");
  command.add_option("--layout", plan.layouts, "Just these layouts, between commas")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->check(CLI::IsMember(autograd::gradcheck_layouts()));
  command.add_option("--input", plan.matrix, "A Matrix Market file, as each case's first input");
  command
      .add_option_function<std::string>(
          "--order", [&](const std::string& order) { plan.second_order = order == "2"; },
          "2 checks second derivatives too")
      ->check(CLI::IsMember({"1", "2"}))
      ->default_str("1");
  command
      .add_option_function<std::string>(
          "--mode", [&](const std::string& mode) { plan.fast_mode = mode == "fast"; },
          "The whole Jacobian, or random probes")
      ->check(CLI::IsMember({"full", "fast"}))
      ->default_str("by size");
  command.add_option("--seed", plan.seed, "For the built-in inputs, and the probes")
      ->transform(seed());
  command.add_option("--device", settings.device, "cpu, cuda or cuda:n")->capture_default_str();
  command.add_option("--report", settings.report, "Write an HTML page that shows the errors");
}

}  // namespace

int run(const std::vector<std::string>& arguments, const Console& console,
        const ScriptLoader& load_script) {
  CLI::App app("Train with sparse parameters, and check gradients.", "sievegrad");
  app.set_version_flag("--version", "sievegrad " SIEVEGRAD_VERSION);
  app.require_subcommand(0, 1);
  TrainSettings training;
  GradcheckSettings checking;
  TuneSettings tuning;
  int threads = 0;
  bool json = false;
  CLI::App& trainer = *app.add_subcommand("train", "Train a classifier and report its accuracy");
  CLI::App& checker = *app.add_subcommand("gradcheck", "Compare gradients with finite differences");
  add_train_options(trainer, training);
  add_gradcheck_options(checker, checking);
  CLI::App& tuner = *app.add_subcommand("tune", "Find and store the fastest block kernels");
  add_tune_options(tuner, tuning);
  for (CLI::App* command : {&trainer, &checker, &tuner}) {
    command->add_option("--threads", threads, "Threads to compute on")
        ->transform(count())
        ->default_str("the cores available");
    command->add_flag("--json", json, "Print the result as one JSON object");
  }

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (threads > 0) set_num_threads(checking.plan.threads = threads);
    bool passed = true;
    if (trainer.parsed()) {
      const TrainResult result = train(training, console);
      console.out << (json ? as_json(result) : as_text(result));
    } else if (checker.parsed()) {
      passed = check_gradients(checking, json, load_script, console.out);
    } else if (tuner.parsed()) {
      console.out << tune_kernels(tuning, json, console);
    } else {
      throw CLI::RequiredError("A command, 'train', 'gradcheck' or 'tune',");
    }
    console.out << std::endl;
    if (!console.out) throw IoError("cannot write the result to standard output.");
    return passed ? 0 : check_failed;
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
