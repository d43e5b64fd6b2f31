#include "gradcheck.h"

#include <dlfcn.h>
#include <sievegrad/core/error.h>
#include <sievegrad/io/detail/pending_file.h>

#include "outputs.h"

namespace sievegrad::cli {
namespace {

using detail::Plugin;
using namespace detail::runner;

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

}  // namespace

bool check_gradients(const GradcheckSettings& settings, bool json, const ScriptLoader& load_script,
                     std::ostream& out) {
  if (!settings.plugin && !settings.script && !settings.all && !settings.list &&
      settings.plan.names.empty()) {
    throw ValueError("say what to check: --all, --op NAME, --plugin LIB or FILE.py:CASE.");
  }
  const std::string script = settings.script.value_or("");
  check_outputs({settings.report},
                {settings.plan.matrix, settings.plugin, script.substr(0, script.rfind(':'))});
  const Plugin source = settings.plugin   ? load_plugin(*settings.plugin)
                        : settings.script ? load_script_case(*settings.script, load_script)
                                          : Plugin{.cases = builtin_cases()};
  if (settings.list) {
    out << list_of(source.cases, json);
    return true;
  }
  CasePlan plan = settings.plan;
  plan.device = settings.device;
  plan.wants_pictures = settings.report.has_value();
  std::optional<detail::PendingFile> page;  // First, so that a bad path is refused at once.
  if (settings.report) page.emplace(*settings.report);
  const std::vector<CaseOutcome> outcomes = source.run(source.cases, plan);
  if (page) {
    page->write(to_html(outcomes));
    page->commit();
  }
  out << (json ? as_json(outcomes) : as_text(outcomes));
  return std::ranges::all_of(outcomes, &CaseOutcome::is_accepted);
}

}  // namespace sievegrad::cli
