#include "command_line.h"

#include <sievegrad/io/limits.h>
#include <sievegrad/kernels/runtime.h>

#include "files.h"
#include "flags.h"
#include "train.h"
#include "train_checkpoint.h"
#include "train_flags.h"
#include "train_report.h"
#include "tune.h"

namespace sievegrad::cli {
namespace {

constexpr int check_failed = 1;
constexpr int bad_usage_or_input = 2;
constexpr int first_signal_status = 128;

void add_gradcheck_options(CLI::App& command, GradcheckSettings& settings) {
  detail::runner::CasePlan& plan = settings.plan;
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
      ->check(CLI::IsMember(detail::runner::gradcheck_layouts()));
  command.add_option("--input", plan.matrix, "A matrix file, as each case's first input");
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
  const auto tolerance = [] {
    return number<double>("a number from 0", [](double x) { return x >= 0 && std::isfinite(x); });
  };
  command
      .add_option("--rtol", plan.rtol, "The error allowed, as a share of an entry's largest slope")
      ->transform(tolerance())
      ->default_str("1e-3, or in float32 2e-2");
  command.add_option("--atol", plan.atol, "The error allowed beside that")->transform(tolerance());
  command.add_flag("--allow-undecided", plan.allow_undecided,
                   "Give status 0 if nothing was shown wrong");
  command.add_option("--seed", plan.seed, "For the built-in inputs, and the probes")
      ->transform(seed());
  command.add_option("--device", settings.device, "cpu, cuda or cuda:n")->capture_default_str();
  command.add_option("--report", settings.report, "Write an HTML page that shows the errors");
}

void add_limit_options(CLI::App& command, io::Limits& limits) {
  const auto add = [&](const char* name, std::int64_t& limit, const char* meaning) {
    command.add_option(name, limit, meaning)
        ->transform(number<std::int64_t>("a whole number from 1", [](auto n) { return n >= 1; }))
        ->capture_default_str()
        ->group("Limits on files that are read");
  };
  add("--max-bytes", limits.max_bytes, "Of a file's content");
  add("--max-expansion", limits.max_expansion, "Of a compressed file, beyond 1 GiB");
  add("--max-line-bytes", limits.max_line_bytes, "Of a line of text");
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
  FileSettings files;
  io::Limits limits;
  int threads = 0;
  bool json = false;
  CLI::App& trainer = *app.add_subcommand("train", "Train a classifier and report its accuracy");
  CLI::App& checker = *app.add_subcommand("gradcheck", "Compare gradients with finite differences");
  CLI::App& informer = *app.add_subcommand("info", "Describe a matrix file or a checkpoint");
  CLI::App& converter =
      *app.add_subcommand("convert", "Write a matrix in another format or layout");
  add_info_options(informer, files);
  add_convert_options(converter, files);
  add_train_options(trainer, training);
  add_gradcheck_options(checker, checking);
  CLI::App& tuner = *app.add_subcommand("tune", "Find and store the fastest block kernels");
  add_tune_options(tuner, tuning);
  for (CLI::App* command : app.get_subcommands({})) {
    command->add_option("--threads", threads, "Threads to compute on")
        ->transform(count())
        ->default_str("the cores available");
    command->add_flag("--json", json, "Print the result as one JSON object");
    add_limit_options(*command, limits);
  }

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    if (trainer.parsed()) training.ranks = Ranks::from_launcher();
    if (threads > 0) set_num_threads(checking.plan.threads = threads);
    io::set_limits(limits);
    bool passed = true;
    if (!training.ranks.is_first()) {
      std::ostream unheard(nullptr);
      train(training, {unheard, unheard});
      return 0;
    }
    if (trainer.parsed()) {
      const TrainResult result = train(training, console);
      console.out << (json ? as_json(result) : as_text(result));
    } else if (checker.parsed()) {
      passed = check_gradients(checking, json, load_script, console.out);
    } else if (tuner.parsed()) {
      console.out << tune_kernels(tuning, json, console);
    } else if (informer.parsed()) {
      console.out << describe_file(files, json);
    } else if (converter.parsed()) {
      console.out << convert_file(files, json, console);
    } else {
      throw CLI::RequiredError("A command, such as 'train' or 'gradcheck',");
    }
    console.out << std::endl;
    if (!console.out) throw IoError("cannot write the result to standard output.");
    return passed ? 0 : check_failed;
  } catch (const CLI::Success& request) {
    return app.exit(request, console.out, console.err);
  } catch (const CLI::ParseError& error) {
    console.err << "sievegrad: " << error.what() << ". See --help.\n";
  } catch (const Interrupted& stop) {
    if (training.ranks.is_first()) console.err << "sievegrad: " << stop.what() << std::endl;
    training.ranks.summed({0});  // So that the message is out before the launcher ends the job.
    return first_signal_status + stop.signal;
  } catch (const std::exception& error) {
    // In one piece, since other ranks may be writing too.
    console.err << "sievegrad: " + training.ranks.prefix() + error.what() + '\n';
  }
  return bad_usage_or_input;
}

}  // namespace sievegrad::cli
