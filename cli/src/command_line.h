#pragma once

#include <string>
#include <vector>

#include "console.h"
#include "gradcheck.h"

namespace sievegrad::cli {

/// Runs the `sievegrad` command on its arguments, and returns the exit status.
int run(const std::vector<std::string>& arguments, const Console& console,
        const ScriptLoader& load_script = {});

}  // namespace sievegrad::cli
