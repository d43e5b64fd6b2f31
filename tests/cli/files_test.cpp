#include "support/files.h"
#include "cli/command.h"
#include "support/checks.h"

namespace sievegrad::test {
namespace {

class FileCommands : public testing::Test {
 protected:
  std::string at(const std::string& name) const { return folder_.path() / name; }

  ScratchFolder folder_;
  std::string matrix_ = folder_.write(
      "a.mtx",
      "%%MatrixMarket matrix coordinate real general\n4 4 4\n1 1 1.5\n1 2 0\n2 1 2\n1 4 3\n");
};

TEST_F(FileCommands, InfoCountsRowsBlocksAndBytes) {
  const auto info = printed_json(run_command({"info", matrix_, "--json", "--spy", at("a.svg")}));
  EXPECT_EQ(info, R"({"shape": [4, 4], "layout": "sparse_coo", "dtype": "float64", "stored": 4,
      "stored_zeros": 1, "sum": 6.5, "bytes": 64,
      "row_lengths": {"min": 0, "median": 0, "mean": 1.0, "max": 3, "empty": 2},
      "block_fill": {"2x2": 0.5, "3x3": 0.2222222222222222, "4x4": 0.25},
      "bytes_by_layout": {"strided": 128, "coo": 64, "csr": 68, "csc": 68, "bsr 2x2": 84, "bsr 4x4": 140}})"_json);
  const Tensor x = io::read_matrix(matrix_);
  EXPECT_EQ(x.to_sparse_csr().nbytes(), 68);
  EXPECT_EQ(x.to_sparse_bsr({2, 2}).nbytes(), 84);
  EXPECT_TRUE(folder_.read("a.svg").starts_with("<svg xmlns="));
  EXPECT_NE(run_command({"info", matrix_}).out.find("│██ █│\n│█   │"), std::string::npos);
}

TEST_F(FileCommands, InfoCostsNothingForEmptyRows) {
  const auto info = printed_json(
      run_command({"info", folder_.write("e", "1 3000000000\n"), "--format", "edges", "--json"}));
  EXPECT_EQ(info["row_lengths"]["empty"], 3'000'000'000);
}

TEST_F(FileCommands, ConvertsThroughEveryFormat) {
  const auto blocks =
      printed_json(run_command({"convert", matrix_, at("b.npz"), "--layout", "bsc", "--blocksize",
                                "2x1", "--dtype", "float32", "--json"}));
  EXPECT_EQ(blocks["stored"], 6);
  EXPECT_EQ(printed_json(run_command({"convert", at("b.npz"), at("c.safetensors"), "--json"})),
            blocks);
  EXPECT_TRUE(refused(run_command({"convert", at("c.safetensors"), at("d.npy")}), "every entry"));
  EXPECT_EQ(
      run_command({"convert", at("c.safetensors"), at("d.npy"), "--layout", "strided"}).status, 0);
  EXPECT_TRUE(equal(io::read_matrix(at("d.npy")).to(float64), io::read_matrix(matrix_)));
  EXPECT_TRUE(refused(run_command({"convert", matrix_, at("e.npz"), "--layout", "bsr"}),
                      "needs a blocksize"));
  EXPECT_TRUE(refused(run_command({"info", matrix_, "--max-bytes", "9"}), "--max-bytes"));
  EXPECT_TRUE(refused(run_command({"info", matrix_, "--spy", at("./a.mtx")}), "would destroy"));
  EXPECT_EQ(run_command({"convert", folder_.write("a.svm", "7 1:2"), at("f.safetensors")}).status,
            0);
  EXPECT_TRUE(holds(load(at("f.safetensors")).at("labels").as_tensor(), {7}));
}

TEST_F(FileCommands, KeepsNamesAndSeveralLabels) {
  const std::string towns = folder_.write("a.edges", "hub,town,km,year\nBern,Zürich,3,1999\n");
  EXPECT_TRUE(refused(run_command({"info", towns}), "--source"));
  const auto convert = [&](const std::string& out) {
    return run_command({"convert", towns, at(out), "--names", "--source", "town", "--target", "hub",
                        "--weight", "km"});
  };
  EXPECT_NE(convert("b.mtx").err.find("the names are left out"), std::string::npos);
  EXPECT_EQ(convert("b.safetensors").status, 0);
  const io::Value saved = load(at("b.safetensors"));
  EXPECT_TRUE(holds(saved.at("matrix").as_tensor(), {{0, 3}, {0, 0}}));
  EXPECT_EQ(saved.at("names").items().at(0).as_text(), "Zürich");

  const std::string tags = folder_.write("a.svm", "0,2 1:2\n");
  EXPECT_TRUE(refused(run_command({"convert", tags, at("c.safetensors")}), "--multilabel"));
  EXPECT_EQ(run_command({"convert", tags, at("c.safetensors"), "--multilabel"}).status, 0);
  EXPECT_TRUE(holds(load(at("c.safetensors")).at("labels").as_tensor(), {{1, 0, 1}}));
}

TEST_F(FileCommands, FlagsSayWhatAFileLeavesOpen) {
  const auto sum = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"info", "--json"});
    return printed_json(run_command(words))["sum"];
  };
  const std::string timed = folder_.write("a.edges", "0 1 7 1999\n");
  EXPECT_EQ(sum({"--columns", "u,v,w,time", timed}), 7);
  EXPECT_EQ(sum({timed, "--unweighted"}), 1);
  const std::string counted = folder_.write("b.edges", "3 2\n0 1\n1 2\n");
  EXPECT_TRUE(refused(run_command({"info", counted}), "--no-header"));
  EXPECT_EQ(sum({counted, "--header"}), 2);
  EXPECT_EQ(sum({counted, "--no-header"}), 3);
  io::write_matrix(at("a.npz"), ones({2, 2}));
  EXPECT_EQ(sum({at("a.npz"), "--name", "arr_0"}), 4);
  EXPECT_TRUE(refused(run_command({"info", at("a.npz"), "--name", "adj"}), "the array 'arr_0'"));
  EXPECT_TRUE(refused(run_command({"info", matrix_, "--unweighted"}), "are for edge lists"));
}

TEST_F(FileCommands, ListsACheckpointAndPicksFromIt) {
  save(io::Dict{{"a\033", ones(2)}, {"b", io::List{eye(3).to_sparse_csr()}}}, at("run.ckpt"));
  EXPECT_EQ(printed_json(run_command({"info", at("run.ckpt"), "--json"}))["tensors"]["b.0"]["sum"],
            3);
  EXPECT_EQ(run_command({"info", at("run.ckpt")}).out.find('\033'), std::string::npos);
  EXPECT_TRUE(refused(run_command({"convert", at("run.ckpt"), at("b.mtx")}), "--tensor"));
  EXPECT_EQ(printed_json(run_command(
                {"convert", at("run.ckpt"), at("b.mtx"), "--tensor", "b.0", "--json"}))["stored"],
            3);
}

TEST_F(FileCommands, TrainsALinearModelOnLibsvmFiles) {
  std::string rows = "7\n";
  for (int i = 0; i < 60; ++i) {
    rows += std::to_string(i % 3 * 4 - 1) + " " + std::to_string(i % 3 + 1) + ":1000 " +
            std::to_string(i % 7 + 50'000) + ":1\n";
  }
  const auto train = [&](const std::string& file) {
    return run_command({"train", "--model", "linear", "--data", file, "--batch", "8", "--epochs",
                        "3", "--json", "--device", to_string(test_device())});
  };
  const Outcome alone = train(folder_.write("x.train", rows));
  EXPECT_NE(alone.err.find("a fifth"), std::string::npos);
  EXPECT_GT(printed_json(alone)["test_accuracy"], 0.9);
  folder_.write("x.test", "-1 1:900\n3 2:900 60000:1\n7 3:900\n7 1:900");
  EXPECT_EQ(printed_json(train(at("x.train")))["test_accuracy"], 0.75);
  EXPECT_TRUE(refused(train(folder_.write("y", "0.5 1:1")), "not whole numbers"));
}

}  // namespace
}  // namespace sievegrad::test
