#pragma once

#include <ostream>

namespace sievegrad::cli {

/// Results go to `out`; progress and errors to `err`.
struct Console {
  std::ostream& out;
  std::ostream& err;
  bool err_is_terminal = false;
};

}  // namespace sievegrad::cli
