#include <nlohmann/json.hpp>
#include <sstream>

#include "command_line.h"
#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

/// Two rings of six nodes, one for each class. Only the even nodes have a feature, so the odd ones,
/// which are tested, can be told apart through the graph alone.
class Gcn : public testing::Test {
 protected:
  Gcn() {
    std::string edges = "%%MatrixMarket matrix coordinate pattern general\n12 12 24\n";
    std::string features = "%%MatrixMarket matrix coordinate integer general\n12 2 6\n";
    const auto line = [](int a, int b) {
      return std::to_string(a + 1) + " " + std::to_string(b + 1);
    };
    for (int node = 0; node < 12; ++node) {
      const int next = node / 6 * 6 + (node + 1) % 6;
      edges += line(node, next) + "\n" + line(next, node) + "\n";
      if (node % 2 == 0) features += line(node, node / 6) + " 3\n";
    }
    folder_.write("adjacency.mtx", edges);
    folder_.write("features.mtx", features);
    folder_.write("labels.txt", "0\n0\n0\n0\n-1\n0\n1\n1\n1\n1\n1\n1\n");
    folder_.write("train.txt", "0\n2\n6\n8\n");
    folder_.write("test.txt", "1\n3\n5\n7\n9\n11\n");
  }

  /// Standard output on success, else standard error.
  std::string train(std::vector<std::string> flags, int expected_status,
                    const std::string& model = "gcn") const {
    flags.insert(flags.begin(),
                 {"train", "--model", model, "--data", folder_.path(), "--epochs", "30", "--lr",
                  "0.05", "--json", "--device", to_string(test_device())});
    std::ostringstream out;
    std::ostringstream err;
    EXPECT_EQ(cli::run(flags, {out, err}), expected_status) << err.str();
    return (expected_status == 0 ? out : err).str();
  }

  ScratchFolder folder_;
};

TEST_F(Gcn, LearnsThroughTheGraphInEveryLayout) {
  for (const std::string layout : {"csr", "csc", "coo"}) {
    const auto result = nlohmann::json::parse(train({"--layout", layout}, 0));
    EXPECT_EQ(result["test_accuracy"], 1);
    EXPECT_EQ(result["loss"].size(), 30);
    EXPECT_EQ(result["stored_parameters"], 2 * 16 + 16 + 16 * 2 + 2);
  }
}

TEST_F(Gcn, ListedSelfLoopsAreNotDoubled) {
  const auto losses = [&] { return nlohmann::json::parse(train({}, 0))["loss"]; };
  const auto without = losses();
  std::string edges = folder_.read("adjacency.mtx") + "1 1\n7 7\n";
  folder_.write("adjacency.mtx", edges.replace(edges.find("12 12 24"), 8, "12 12 26"));
  EXPECT_EQ(losses(), without);
}

TEST_F(Gcn, HasAVariantWithAttention) {
  for (const std::string layout : {"csr", "csc", "coo"}) {
    const auto result = nlohmann::json::parse(train({"--layout", layout}, 0, "gat"));
    EXPECT_EQ(result["test_accuracy"], 1);
    EXPECT_EQ(result["stored_parameters"], (2 + 3) * 64 + (64 + 3) * 2);
  }
}

TEST_F(Gcn, NamesWhatIsWrongWithItsInput) {
  const auto says = [&](const std::string& text, const std::vector<std::string>& flags = {}) {
    const std::string message = train(flags, 2);
    EXPECT_NE(message.find(text), std::string::npos) << message;
  };
  says("no batches", {"--batch", "8"});
  says("not ''", {"--hidden", "8,,8"});
  folder_.write("test.txt", "4\n");
  says("test.txt lists node 4, which has no label");
  folder_.write("train.txt", "1\n0\n1\n");
  says("lists node 1 twice");
  folder_.write("train.txt", "1\n#N/A\n");
  says("#N/A");
  folder_.write("train.txt", "12\n");
  says("train.txt lists node 12, but nodes count from 0 to 11");
  folder_.write("labels.txt", "0\n1\n");
  says("adjacency.mtx has 12 rows, but labels.txt lists 2 nodes");
}

}  // namespace
}  // namespace sievegrad::test
