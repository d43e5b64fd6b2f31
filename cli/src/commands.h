#pragma once

#include <nlohmann/json.hpp>

#include "command_line.h"
#include "flags.h"
#include "ranks.h"

namespace sievegrad::cli {

/// What every command gets besides its own flags.
struct Invocation {
  Console console;
  ScriptLoader load_script;
  bool json = false;
  int threads = 0;  ///< 0 unless --threads is given.
  Ranks ranks{};
};

struct Answer {
  std::string text;  ///< For standard output.
  bool passed = true;
};

/// Names and messages need not be UTF-8.
template <class Json>
std::string dumped(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Each function below adds a command's flags, and returns what runs it once they are parsed.
using Command = std::function<Answer(const Invocation&)>;

Command train_command(CLI::App& command);
Command gradcheck_command(CLI::App& command);
Command info_command(CLI::App& command);
Command convert_command(CLI::App& command);
Command tune_command(CLI::App& command);

/// The result owns the settings that the flags fill in.
template <class Settings>
Command with_flags(CLI::App& command, void (*add_flags)(CLI::App&, Settings&),
                   Answer (*answer)(const Settings&, const Invocation&)) {
  const auto settings = std::make_shared<Settings>();
  add_flags(command, *settings);
  return [settings, answer](const Invocation& call) { return answer(*settings, call); };
}

}  // namespace sievegrad::cli
