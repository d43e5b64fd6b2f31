#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "gradcheck.h"

namespace sievegrad::cli {

/// Results go to `out`; progress and errors to `err`.
struct Console {
  std::ostream& out;
  std::ostream& err;
  bool err_is_terminal = false;
};

/// Runs the `sievegrad` command on its arguments, and returns the exit status.
int run(const std::vector<std::string>& arguments, const Console& console,
        const ScriptLoader& load_script = {});

}  // namespace sievegrad::cli
