#pragma once

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "command_line.h"

namespace sievegrad::test {

using Arguments = std::vector<std::string>;

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

inline Outcome run_command(const Arguments& arguments, bool on_terminal = false) {
  std::ostringstream out;
  std::ostringstream err;
  const int status = cli::run(arguments, {out, err, on_terminal});
  return {status, out.str(), err.str()};
}

/// With status 2, and one line that holds `text`.
inline testing::AssertionResult refused(const Outcome& outcome, const std::string& text) {
  const bool one_line = outcome.err.find('\n') + 1 == outcome.err.size();
  if (outcome.status == 2 && outcome.out.empty() && one_line &&
      outcome.err.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.err;
}

inline nlohmann::json printed_json(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

}  // namespace sievegrad::test
