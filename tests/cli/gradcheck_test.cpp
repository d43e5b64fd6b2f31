#include <nlohmann/json.hpp>
#include <sstream>

#include "command_line.h"
#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

class GradcheckCommand : public testing::Test {
 protected:
  /// Standard error for status 2, else standard output.
  static std::string run(std::vector<std::string> flags, int expected_status) {
    flags.insert(flags.begin(), "gradcheck");
    std::ostringstream out;
    std::ostringstream err;
    EXPECT_EQ(cli::run(flags, {out, err}), expected_status) << out.str() << err.str();
    return (expected_status == 2 ? err : out).str();
  }

  static bool has(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
  }

  ScratchFolder folder_;
};

TEST_F(GradcheckCommand, PassesEveryBuiltInOperation) {
  if (!test_device().is_cpu()) GTEST_SKIP() << "The table of operations does this on a GPU.";
  const auto result = nlohmann::json::parse(run({"--all", "--order", "2", "--json"}, 0));
  EXPECT_GT(result["passed"], 1000);
  EXPECT_EQ(result["verdict"], "passed");
  EXPECT_EQ(result["failures"], nlohmann::json::array());
}

TEST_F(GradcheckCommand, ChecksOneOperationOnAFile) {
  const std::string file = folder_.write(
      "a.mtx", "%%MatrixMarket matrix coordinate real general\n3 2 3\n1 1 1e12\n2 2 1e-9\n3 2 0\n");
  const std::string text = run({"--op", "matmul", "--input", file, "--layout", "csc,bsr",
                                "--device", to_string(test_device())},
                               0);
  EXPECT_TRUE(has(text, "         csc   bsr\nmatmul    ok    ok\n") &&
              has(text, "2 passed, 0 failed"))
      << text;
}

TEST_F(GradcheckCommand, AnUndecidedCheckIsNoPassUnlessAllowed) {
  const std::string file = folder_.write(
      "a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1e24\n1 2 1\n2 1 2\n");
  const std::vector<std::string> check{"--op=cumsum", "--layout=strided", "--input=" + file};
  const auto with = [&](std::vector<std::string> flags, int status) {
    flags.insert(flags.end(), check.begin(), check.end());
    return run(flags, status);
  };
  EXPECT_TRUE(has(with({}, 1), "0 passed, 0 failed, 1 undecided"));
  const auto allowed = nlohmann::json::parse(with({"--json", "--allow-undecided"}, 0));
  EXPECT_EQ(allowed["verdict"], "undecided");
  EXPECT_EQ(allowed.at("doubts").at(0).at("cause"), "rounding");
  EXPECT_TRUE(has(with({"--atol=1e12"}, 0), "1 passed"));
  EXPECT_TRUE(has(with({"--rtol=-1"}, 2), "--rtol"));
}

TEST_F(GradcheckCommand, ReportsAPluginsMistake) {
  EXPECT_EQ(run({"--plugin", SIEVEGRAD_PLUGIN, "--list"}, 0), "row_scale\nforgetful_row_scale\n");
  const std::filesystem::path page = folder_.path() / "errors.html";
  const auto result = nlohmann::json::parse(
      run({"--plugin", SIEVEGRAD_PLUGIN, "--layout", "coo", "--json", "--report", page}, 1));
  EXPECT_EQ(std::pair(result["passed"].get<int>(), result["failed"].get<int>()), std::pair(1, 1));
  EXPECT_EQ(result["failures"][0]["case"], "forgetful_row_scale");
  std::ostringstream html;
  html << std::ifstream(page).rdbuf();
  EXPECT_TRUE(has(html.str(), "<circle") && !has(html.str(), "src=") && !has(html.str(), "href="));
}

TEST_F(GradcheckCommand, NamesWhatIsWrongWithItsInput) {
  const std::string empty =
      folder_.write("empty.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 0\n");
  for (const auto& [flags, cause] : std::vector<std::pair<std::vector<std::string>, std::string>>{
           {{}, "say what to check"},
           {{"--op", "matmull"}, "no case 'matmull'"},
           {{"--op", "exp", "--layout", "csr"}, "nothing to check"},
           {{"--all", "--order", "3"}, "--order"},
           {{"--all", "--input", empty}, "stores no entries"},
           {{"--all", "--report", folder_.path() / "no/page.html"}, "cannot write"},
           {{"--all", "--input", empty, "--report", empty}, "would destroy"},
           {{empty + ":case", "--report", empty}, "would destroy"},
           {{"--plugin", empty}, "cannot load"},
           {{"case.py:name"}, "python -m sievegrad"}}) {
    const std::string message = run(flags, 2);
    EXPECT_TRUE(has(message, cause)) << message;
  }
}

}  // namespace
}  // namespace sievegrad::test
