#include "gradcheck.h"

#include <dlfcn.h>
#include <sievegrad/core/error.h>
#include <sievegrad/io/detail/pending_file.h>

#include "commands.h"
#include "outputs.h"

namespace sievegrad::cli {
namespace {

using detail::Plugin;
using namespace detail::runner;

struct GradcheckSettings {
  CasePlan plan;
  bool all = false;
  bool list = false;
  std::optional<std::string> script;
  std::optional<std::filesystem::path> plugin;
  std::optional<std::filesystem::path> report;
};

constexpr const char* gradcheck_footer = R"(The result is a table of cases by layouts.
The exit status is 0 if all checks pass, 1 if one fails, throws or is undecided,
and 2 for bad usage or input.

FILE.py:CASE needs the command of the Python package: python -m sievegrad.

--input replaces the first input that requires grad. A case of your own must
size its other inputs for that matrix. A large matrix is made strided only if
--layout asks for that. --layout converts that input and any other sparse one;
semi_structured keeps the first two entries of each four.
For a built-in operation, values are moved into its domain and off its jumps.

--json prints the worst "verdict", the counts of checks "passed", "failed" and
"undecided", and the lists "failures" and "doubts". Each item has "case",
"layout" and "order", and either an "error" or the fields of Python's
GradcheckFailure or GradcheckDoubt.)";

void add_gradcheck_options(CLI::App& command, GradcheckSettings& settings) {
  command.footer(gradcheck_footer);
  CasePlan& plan = settings.plan;
  auto* script = command.add_option("case", settings.script,
                                    "FILE.py:CASE, a function that returns (function, inputs)");
  auto* plugin =
      command
          .add_option("--plugin", settings.plugin, "A shared library of SIEVEGRAD_GRADCHECK_CASEs")
          ->excludes(script);
  auto* all = command.add_flag("--all", settings.all, "Every built-in operation, in every layout")
                  ->excludes(script, plugin);
  command.add_option("--op", plan.names, "Check this built-in or plugin case; may be repeated")
      ->allow_extra_args(false)
      ->excludes(all);
  command.add_flag("--list", settings.list, "Print the cases' names");
  command.add_option("--layout", plan.layouts, "Check in these layouts, separated by commas")
      ->allow_extra_args(false)
      ->delimiter(',')
      ->check(CLI::IsMember(gradcheck_layouts()));
  command.add_option("--input", plan.matrix, "A matrix file, as each case's first input");
  add_choice<bool>(command, "--order", plan.second_order, {{"1", false}, {"2", true}},
                   "2 checks second derivatives too")
      ->default_str("1");
  add_choice<bool>(command, "--mode", plan.fast_mode, {{"full", false}, {"fast", true}},
                   "fast takes random probes, and full the whole Jacobian")
      ->default_str("by size");
  const CLI::Validator tolerance =
      number<double>("a number from 0", [](double x) { return x >= 0 && std::isfinite(x); });
  command
      .add_option("--rtol", plan.rtol, "The error allowed, as a share of an entry's largest slope")
      ->transform(tolerance)
      ->default_str("1e-3, or in float32 2e-2");
  command.add_option("--atol", plan.atol, "The absolute error allowed on top of that")
      ->transform(tolerance);
  command.add_flag("--allow-undecided", plan.allow_undecided,
                   "Give status 0 if nothing was shown wrong");
  command.add_option("--seed", plan.seed, "The seed of the built-in inputs and of the probes")
      ->transform(seed());
  add_device_option(command, plan.device);
  command.add_option("--report", settings.report, "Write a self-contained HTML page of the errors");
}

/// The library stays loaded, since its cases' code lives there.
Plugin load_plugin(const std::filesystem::path& path) {
  // A bare name would be looked for on the system's path.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw IoError(std::string("cannot load the plugin: ") + dlerror());
  void* entry = dlsym(library, "sievegrad_gradcheck_plugin");
  if (entry == nullptr)
    throw IoError(path.string() + " has no cases. Define them with SIEVEGRAD_GRADCHECK_CASE.");
  const auto* plugin = static_cast<const Plugin*>(reinterpret_cast<const void* (*)()>(entry)());
  if (plugin->revision != Plugin().revision) {
    throw IoError(path.string() + " was built for another version of sievegrad. Build it again.");
  }
  return *plugin;
}

Plugin load_script_case(const std::string& argument, const ScriptLoader& load) {
  const std::size_t colon = argument.rfind(':');
  if (colon == std::string::npos)
    throw ValueError("'" + argument + "' is not FILE.py:CASE. For a built-in operation, use --op.");
  if (!load)
    throw ValueError("Python cases need the Python package: run python -m sievegrad gradcheck.");
  const std::string name = argument.substr(colon + 1);
  return {.cases = {named_case(name, load(argument.substr(0, colon), name))}};
}

Answer check_gradients(const GradcheckSettings& settings, const Invocation& call) {
  if (!settings.plugin && !settings.script && !settings.all && !settings.list &&
      settings.plan.names.empty()) {
    throw ValueError("say what to check: --all, --op NAME, --plugin LIB or FILE.py:CASE.");
  }
  const std::string script = settings.script.value_or("");
  check_outputs({settings.report},
                {settings.plan.matrix, settings.plugin, script.substr(0, script.rfind(':'))});
  const Plugin source = settings.plugin   ? load_plugin(*settings.plugin)
                        : settings.script ? load_script_case(*settings.script, call.load_script)
                                          : Plugin{.cases = builtin_cases()};
  if (settings.list) return {list_of(source.cases, call.json)};
  CasePlan plan = settings.plan;
  plan.threads = call.threads;
  plan.wants_pictures = settings.report.has_value();
  std::optional<detail::PendingFile> page;  // First, so that a bad path is refused at once.
  if (settings.report) page.emplace(*settings.report);
  const std::vector<CaseOutcome> outcomes = source.run(source.cases, plan);
  if (page) {
    page->write(to_html(outcomes));
    page->commit();
  }
  return {call.json ? as_json(outcomes) : as_text(outcomes),
          std::ranges::all_of(outcomes, &CaseOutcome::is_accepted)};
}

}  // namespace

Command gradcheck_command(CLI::App& command) {
  return with_flags(command, add_gradcheck_options, check_gradients);
}

}  // namespace sievegrad::cli
