#include "command_line.h"

#include <sievegrad/io/limits.h>
#include <sievegrad/kernels/runtime.h>

#include "commands.h"
#include "train_checkpoint.h"

namespace sievegrad::cli {
namespace {

constexpr int check_failed = 1;
constexpr int bad_usage_or_input = 2;
constexpr int first_signal_status = 128;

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
  Invocation call{console, load_script};
  io::Limits limits;
  std::map<const CLI::App*, Command> commands;
  const auto add = [&](const char* name, Command (*define)(CLI::App&), const char* meaning) {
    CLI::App* command = app.add_subcommand(name, meaning);
    commands[command] = define(*command);
    command->add_option("--threads", call.threads, "Threads to compute on")
        ->transform(count())
        ->default_str("the cores available");
    command->add_flag("--json", call.json, "Print the result as one JSON object");
    add_limit_options(*command, limits);
  };
  add("train", train_command, "Train a classifier and report its accuracy");
  add("gradcheck", gradcheck_command, "Compare gradients with finite differences");
  add("info", info_command, "Describe a matrix file or a checkpoint");
  add("convert", convert_command, "Write a matrix in another format or layout");
  add("tune", tune_command, "Find and store the fastest block kernels");

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    if (chosen.empty()) throw CLI::RequiredError("A command, such as 'train' or 'gradcheck',");
    if (app.got_subcommand("train")) call.ranks = Ranks::from_launcher();
    if (call.threads > 0) set_num_threads(call.threads);
    io::set_limits(limits);
    const Answer answer = commands.at(chosen[0])(call);
    if (!call.ranks.is_first()) return 0;
    console.out << answer.text << std::endl;
    if (!console.out) throw IoError("cannot write the result to standard output.");
    return answer.passed ? 0 : check_failed;
  } catch (const CLI::Success& request) {
    return app.exit(request, console.out, console.err);
  } catch (const CLI::ParseError& error) {
    console.err << "sievegrad: " << error.what() << ". See --help.\n";
  } catch (const Interrupted& stop) {
    if (call.ranks.is_first()) console.err << "sievegrad: " << stop.what() << std::endl;
    call.ranks.summed({0});  // So that the message is out before the launcher ends the job.
    return first_signal_status + stop.signal;
  } catch (const std::exception& error) {
    // In one piece, since other ranks may be writing too.
    console.err << "sievegrad: " + call.ranks.prefix() + error.what() + '\n';
  }
  return bad_usage_or_input;
}

}  // namespace sievegrad::cli
