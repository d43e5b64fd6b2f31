#include <random>

#include "cli/command.h"
#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

class Train : public testing::Test {
 protected:
  Train() {
    write_examples("train", 120);
    write_examples("t10k", 30);
  }

  /// Noisy 3 x 4 images in which the row numbered by the class is bright.
  void write_examples(const std::string& part, std::uint32_t count) const {
    std::mt19937 random(count);
    std::string pixels;
    std::string labels;
    for (std::uint32_t i = 0; i < count; ++i) {
      labels += static_cast<char>(i % 3);
      for (std::uint32_t at = 0; at < 12; ++at) {
        pixels += static_cast<char>(random() % 100 + (at / 4 == i % 3 ? 150 : 0));
      }
    }
    folder_.write(part + "-images-idx3-ubyte", idx_bytes(0x08, {count, 3, 4}, pixels));
    folder_.write(part + "-labels-idx1-ubyte", idx_bytes(0x08, {count}, labels));
  }

  Outcome train(Arguments flags, bool on_terminal = false) const {
    for (const auto& [flag, value] : {std::pair<std::string, std::string>{"--data", folder_.path()},
                                      {"--hidden", "20,10"},
                                      {"--sparsity", "0.5"},
                                      {"--epochs", "4"},
                                      {"--batch", "16"},
                                      {"--lr", "0.03"},
                                      {"--device", to_string(test_device())}}) {
      if (std::count(flags.begin(), flags.end(), flag) == 0)
        flags.insert(flags.end(), {flag, value});
    }
    flags.insert(flags.begin(), "train");
    return run_command(flags, on_terminal);
  }

  ScratchFolder folder_;
};

TEST_F(Train, RewiresAResidualNetwork) {
  const Outcome outcome =
      train({"--model", "cnn", "--hidden", "4,4", "--rewire", "rigl", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto result = nlohmann::json::parse(outcome.out);
  EXPECT_GT(result["test_accuracy"], 0.9);
  EXPECT_LT(result["stored_parameters"], 0.7 * result["dense_parameters"].get<double>());
  EXPECT_TRUE(refused(train({"--model", "cnn", "--layout", "csr"}), "Drop --layout"));
}

TEST_F(Train, LearnsWithEveryRuleAndPrintsOneJsonObject) {
  for (const Arguments& flags : {Arguments{"--json"},
                                 {"--json", "--rewire", "set"},
                                 {"--json", "--rewire", "rigl", "--layout", "csc"}}) {
    const Outcome outcome = train(flags);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const auto report = nlohmann::json::parse(outcome.out);
    EXPECT_GT(report.at("test_accuracy"), 0.9);
    EXPECT_EQ(report.at("loss").size(), 4);
    EXPECT_GT(report.at("train_seconds"), 0);
    EXPECT_EQ(report.at("stored_parameters"), 120 + 20 + 100 + 10 + 33);
    EXPECT_EQ(report.at("dense_parameters"), 240 + 20 + 200 + 10 + 33);
    EXPECT_EQ(report.at("simd"), simd_target());
  }
}

TEST_F(Train, RewiresBlocksAndTwoOfFour) {
  for (const Arguments& flags :
       {Arguments{"--json", "--rewire", "rigl", "--layout", "bsr", "--blocksize", "2x2"},
        {"--json", "--layout", "semi_structured"}}) {
    const auto report = printed_json(train(flags));
    EXPECT_GT(report.at("test_accuracy"), 0.9);
    EXPECT_EQ(report.at("stored_parameters"), 120 + 20 + 100 + 10 + 33);
  }
  EXPECT_TRUE(refused(train({"--layout", "bsr"}), "not a multiple of the blocksize [16, 16]"));
}

TEST_F(Train, TheSeedDecidesTheRun) {
  const auto losses = [&](const std::string& seed) {
    return nlohmann::json::parse(train({"--json", "--seed", seed, "--epochs", "1"}).out).at("loss");
  };
  EXPECT_EQ(losses("10"), losses("010"));
  EXPECT_NE(losses("10"), losses("11"));
}

TEST_F(Train, ResumesOnlyTheRunThatItSaved) {
  const std::string file = folder_.path() / "run";
  const auto first = printed_json(train({"--checkpoint", file, "--json"}));
  EXPECT_EQ(printed_json(train({"--checkpoint", file, "--resume", "--json"})), first);
  EXPECT_TRUE(refused(train({"--checkpoint", file}), "exists. Add --resume"));
  EXPECT_TRUE(refused(train({"--checkpoint", file, "--resume", "--hidden", "9", "--seed", "1"}),
                      "--hidden is 20,10 there, but 9 here; --seed is 0 there, but 1 here"));
  EXPECT_TRUE(
      refused(train({"--checkpoint", file, "--resume", "--epochs", "3"}), "has come to epoch 4"));
  const auto longer =
      printed_json(train({"--checkpoint", file, "--resume", "--epochs", "5", "--json"}));
  EXPECT_EQ(longer["loss"].size(), 5);
  EXPECT_EQ(longer["loss"][3], first["loss"][3]);
  EXPECT_TRUE(
      refused(train({"--checkpoint", file, "--resume", "--report", file}), "would destroy"));
  std::string images = folder_.read("train-images-idx3-ubyte");
  ++images.back();
  folder_.write("train-images-idx3-ubyte", images);
  EXPECT_TRUE(refused(train({"--checkpoint", file, "--resume"}), "the data is [120,"));
  EXPECT_TRUE(refused(train({"--checkpoint", file + "/no"}), "cannot write"));
  EXPECT_TRUE(refused(train({"--resume"}), "--checkpoint"));
}

TEST_F(Train, WritesAPageInWhichNamesStayText) {
  std::filesystem::create_directory_symlink(".", folder_.path() / "<b>");
  ASSERT_EQ(train({"--data", folder_.path() / "<b>", "--report", folder_.path() / "a.html"}).status,
            0);
  const std::string page = folder_.read("a.html");
  for (const char* part :
       {"/&lt;b&gt; --epochs 4", "Training loss", "epoch 4: 100<", "<b>3.weight</b>"}) {
    EXPECT_NE(page.find(part), std::string::npos) << part;
  }
  EXPECT_TRUE(refused(train({"--report", folder_.path() / "no/a.html"}), "cannot write"));
}

TEST_F(Train, DrawsABarOnATerminalOnly) {
  const Outcome plain = train({"--sparsity", "0", "--epochs", "2"});
  EXPECT_EQ(std::count(plain.err.begin(), plain.err.end(), '\n'), 2);
  EXPECT_EQ(plain.err.find_first_of("\r\033"), std::string::npos);
  EXPECT_NE(plain.out.find("503 stored; dense would store 503"), std::string::npos) << plain.out;
  EXPECT_NE(train({"--epochs", "1"}, true).err.find("\repoch 1/1  [###"), std::string::npos);
}

TEST_F(Train, StopsWhenTheLossTurnsNaN) {
  EXPECT_TRUE(refused(train({"--lr", "1e30"}), "the loss became NaN at step"));
  EXPECT_TRUE(
      refused(train({"--lr", "1e30", "--batch", "500"}), "the loss became NaN on the test data"));
}

TEST_F(Train, RefusesSenselessFlagsInOneLine) {
  for (const Arguments& flags : {Arguments{"--sparsity", "90"},
                                 {"--sparsity", "nan"},
                                 {"--sparsity", "0.9999"},
                                 {"--epochs", "0"},
                                 {"--epochs", "1.5"},
                                 {"--batch", "-3"},
                                 {"--lr", "0"},
                                 {"--seed", "-1"},
                                 {"--hidden", "5,x"},
                                 {"--threads", "0"},
                                 {"--model", "tree"},
                                 {"--rewire", "set", "--sparsity", "0"},
                                 {"--colour"}}) {
    EXPECT_TRUE(refused(train(flags), flags[0]));
  }
  EXPECT_TRUE(refused(train({"--device", "tpu"}), "unknown device 'tpu'"));
  EXPECT_TRUE(refused(run_command({}), "'train' or 'gradcheck'"));
  EXPECT_NE(run_command({"train", "--help"}).out.find("--rewire"), std::string::npos);
}

TEST_F(Train, RefusesMissingAndDamagedFilesInOneLine) {
  EXPECT_TRUE(refused(train({"--data", folder_.path() / "nowhere"}), "nowhere is not a folder"));
  EXPECT_TRUE(refused(train({"--data", ""}), "is not a folder"));
  const std::string labels = "t10k-labels-idx1-ubyte";
  folder_.write(labels, idx_bytes(0x08, {30}, "short"));
  EXPECT_TRUE(refused(train({}), labels + " is not a whole IDX file"));
  folder_.write(labels, idx_bytes(0x08, {2}, "ab"));
  EXPECT_TRUE(refused(train({}), "the 30 images need one integer each"));
  folder_.write(labels, idx_bytes(0x09, {30}, std::string(30, '\xff')));
  EXPECT_TRUE(refused(train({}), "holds labels from -1"));
  std::filesystem::remove(folder_.path() / labels);
  EXPECT_TRUE(refused(train({}), "holds no " + labels));
}

TEST_F(Train, FindsFilesAsTheyAreUnpackedButDoesNotGuessBetweenSets) {
  const std::filesystem::path& folder = folder_.path();
  std::filesystem::rename(folder / "t10k-images-idx3-ubyte",
                          folder / "digits-test-images.idx3-ubyte");
  EXPECT_EQ(train({"--epochs", "1"}).status, 0);
  write_examples("letters-train", 9);
  EXPECT_TRUE(refused(train({}), "Keep one set in the folder"));
}

}  // namespace
}  // namespace sievegrad::test
