#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

class MatrixMarket : public testing::Test {
 protected:
  Tensor read(const std::string& kind, const std::string& body,
              const io::ReadOptions& options = {}) const {
    return io::read_matrix(folder_.write("a.mtx", "%%MatrixMarket matrix " + kind + "\n" + body),
                           options);
  }

  ScratchFolder folder_;
};

TEST_F(MatrixMarket, KeepsStoredZerosAndSumsDuplicates) {
  const Tensor a =
      read("coordinate real general", "% note\n2 3 4\n2 3 0\n1 2 1.5\n1 2 1\n1 1 -1e-3\n");
  EXPECT_EQ(a.layout(), sparse_coo);
  EXPECT_EQ(a.nnz(), 3);
  EXPECT_TRUE(holds(a, {{-1e-3, 2.5, 0}, {0, 0, 0}}, 0));
}

TEST_F(MatrixMarket, MirrorsOneTriangle) {
  EXPECT_TRUE(holds(read("coordinate pattern symmetric", "2 2 2\n1 1\n2 1\n"), {{1, 1}, {1, 0}}));
  EXPECT_TRUE(holds(read("coordinate real skew-symmetric", "2 2 1\n1 2 3\n"), {{0, 3}, {-3, 0}}));
  EXPECT_TRUE(holds(read("array real symmetric", "2 2\n1\n2\n3\n"), {{1, 2}, {2, 3}}));
  EXPECT_TRUE(holds(read("array integer skew-symmetric", "3 3\n1\n2\n3\n"),
                    {{0, -1, -2}, {1, 0, -3}, {2, 3, 0}}));
}

TEST_F(MatrixMarket, GivesTheDeclaredOrTheAskedType) {
  const Tensor exact = read("array integer general", "2 2\n9007199254740993\n2\n3\n4\n");
  EXPECT_EQ(exact.to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{9007199254740993, 3, 2, 4}));
  const Tensor asked = read("coordinate integer general", "1 2 1\n1 2 7\n", {sparse_csc, float32});
  EXPECT_EQ(asked.layout(), sparse_csc);
  EXPECT_EQ(asked.dtype(), float32);
}

TEST_F(MatrixMarket, ReadsFilesAsPeopleSaveThem) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    std::string text = "\xEF\xBB\xBF%%MATRIXMARKET Matrix Coordinate REAL General";
    for (const std::string& line :
         std::vector<std::string>{"", "  2\t2 3 ", "+1 1.0 +1.5D+1", std::string(70'000, '%'),
                                  "2 2 -.5", "1 2 1e-400"}) {
      text.append(end).append(line);
    }
    EXPECT_TRUE(holds(io::read_matrix(folder_.write("b.mtx", text)), {{15, 0}, {0, -0.5}}));
  }
}

TEST_F(MatrixMarket, NamesTheLineAndTheCause) {
  const std::string general = "coordinate real general";
  EXPECT_REFUSES(IoError, "a.mtx, line 4: the column is 0, but must be from 1 to 2",
                 read(general, "2 2 1\r\n\r\n1 0 1\r\n"));
  EXPECT_REFUSES(IoError, "'1,5' is not a number. Write decimals with a point",
                 read(general, "1 1 1\n1 1 1,5\n"));
  EXPECT_REFUSES(IoError, "ends after 1 of its 2 entries", read(general, "2 2 2\n1 1 1\n"));
  EXPECT_REFUSES(IoError, "line 2: the file is too short for the 999999999999 entries",
                 read(general, "2 2 999999999999\n1 1 1\n"));
  EXPECT_REFUSES(IoError, "more than the 0 entries", read(general, "2 2 0\n1 1 1\n"));
  EXPECT_REFUSES(IoError, "found 2 fields", read(general, "2 2 1\n1 1\n"));
  EXPECT_REFUSES(IoError, "below 2^63", read(general, "9999999999 9999999999 0\n"));
  EXPECT_REFUSES(IoError, "complex", read("coordinate complex general", "1 1 0\n"));
  EXPECT_REFUSES(IoError, "lists both", read("coordinate pattern symmetric", "2 2 2\n1 2\n2 1\n"));
  EXPECT_REFUSES(IoError, "not a whole number",
                 read("coordinate integer general", "1 1 1\n1 1 0.5\n"));
  EXPECT_REFUSES(IoError, "UTF-16",
                 io::read_matrix(folder_.write("c.mtx", {'%', '\0', '%', '\0'})));
}

TEST(ReadIntegers, TakesOneALine) {
  const ScratchFolder folder;
  EXPECT_TRUE(
      holds(io::read_integers(folder.write("a", "# labels\n3\n\n-1\n2.000000e+00")), {3, -1, 2}));
  EXPECT_REFUSES(IoError, "line 2: there are 2 fields",
                 io::read_integers(folder.write("a", "1\n2 3\n")));
}

}  // namespace
}  // namespace sievegrad::test
