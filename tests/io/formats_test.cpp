#include <random>

#include "io/same_bits.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

class Formats : public testing::Test {
 protected:
  ~Formats() override { io::set_limits({}); }

  Tensor through(const std::string& name, const Tensor& x,
                 const io::WriteOptions& options = {}) const {
    io::write_matrix(folder_.path() / name, x, options);
    return io::read_matrix(folder_.path() / name, {x.layout(), x.dtype(), x.blocksize()});
  }
  Tensor read_npy(const std::string& descr, const std::string& rest,
                  const std::string& data) const {
    const std::string dict = "{'descr': " + descr + ", 'fortran_order': " + rest + "}\n";
    return io::read_matrix(folder_.write(
        "a.npy", "\x93NUMPY" + std::string{1, 0, static_cast<char>(dict.size()), 0} + dict + data));
  }
  Tensor edges(const std::string& text) const { return io::read_edges(folder_.write("e", text)); }
  io::LibsvmData libsvm(const std::string& text, const io::LibsvmOptions& options = {}) const {
    return io::read_libsvm(folder_.write("l", text), options);
  }

  ScratchFolder folder_;
};

/// Any bit patterns but NaN, with both zeros among them.
Tensor awkward_values(std::int64_t count, DType dtype, std::mt19937_64& random) {
  std::vector<std::uint64_t> bits(count + 1);
  for (std::uint64_t& word : bits) word = random();
  if (dtype == boolean) return rand(count) < 0.5;
  const Tensor values = from_host(bits.data(), count, dtype);
  const Tensor zeros = tensor({-0.0, 0.0}).to(dtype);
  return where(logical_or(values != values, rand(count) < 0.2), zeros[random() % 2], values);
}

TEST_F(Formats, RandomMatricesReadBackToTheSameBits) {
  std::mt19937_64 random(1);
  manual_seed(1);
  for (const DType dtype :
       {boolean, uint8, int8, int32, int64, float16, bfloat16, float32, float64}) {
    for (const Layout layout :
         {strided, sparse_coo, sparse_csr, sparse_csc, sparse_bsr, sparse_bsc}) {
      const Shape shape{2 * static_cast<std::int64_t>(random() % 5),
                        3 * static_cast<std::int64_t>(random() % 4)};
      const bool has_blocks = layout == sparse_bsr || layout == sparse_bsc;
      const Tensor like =
          layout == strided ? zeros(shape)
                            : sparse::random(shape, 0.4,
                                             {.layout = layout,
                                              .blocksize = has_blocks ? std::optional<Shape>({2, 3})
                                                                      : std::nullopt});
      const Tensor x = like.with_values(awkward_values(like.nnz(), dtype, random));
      for (const char* name :
           {"a.mtx", "a.MTX.GZ", "a.npz", layout == strided ? "a.npy" : "a.mm"}) {
        EXPECT_TRUE(same_bits(through(name, x), x)) << name << " " << x;
      }
      if (layout == strided) continue;
      EXPECT_TRUE(same_bits(through("a.smtx", x, {.pattern = true}), ones_like(x))) << x;
      EXPECT_EQ(io::read_matrix(folder_.path() / "a.npz").layout(), layout);
    }
  }
}

TEST_F(Formats, NpzKeepsTwoOfFourEitherWayRound) {
  const Tensor x = sparsity::prune(randn({3, 8}), 0.5, {sparse_semi_structured});
  for (const Tensor& saved : {x, x.t()}) {
    io::write_matrix(folder_.path() / "a.npz", saved);
    EXPECT_TRUE(same_bits(io::read_matrix(folder_.path() / "a.npz"), saved));
  }
}

TEST_F(Formats, SymmetryIsCheckedAndHalvesTheFile) {
  using enum io::Symmetry;
  const Tensor a = tensor({{0.0, 2.0, 0.0}, {-2.0, 0.0, 5.0}, {0.0, -5.0, 0.0}});
  for (const Tensor& skew : {a, a.to_sparse_csr()}) {
    EXPECT_TRUE(equal(through("a.mtx", skew, {.symmetry = SkewSymmetric}), a));
    EXPECT_TRUE(equal(through("a.mtx", abs(skew), {.symmetry = Symmetric}), abs(a)));
    EXPECT_REFUSES(ValueError, "is not symmetric", through("a.mtx", skew, {.symmetry = Symmetric}));
  }
  EXPECT_EQ(folder_.read("a.mtx"),
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 2\n3 2 5\n");
}

TEST_F(Formats, RefusesToLoseOrDensifyAndKeepsTheOldFile) {
  const Tensor a = tensor({{0.0, 2.0}}).to_sparse_csr();
  folder_.write("a.npy", "old");
  EXPECT_REFUSES(LayoutError, "to_dense()", through("a.npy", a));
  EXPECT_REFUSES(ValueError, "would be lost", through("a.smtx", a));
  EXPECT_REFUSES(LayoutError, "mask", through("a.npz", masked::masked_tensor(a, a > 0)));
  EXPECT_REFUSES(ShapeError, "holds a matrix", through("a.mtx", ones(3)));
  EXPECT_REFUSES(ValueError, "End its name in", through("a.txt", a));
  EXPECT_REFUSES(IoError, "No such file", through("nowhere/a.mtx", a));
  EXPECT_EQ(folder_.read("a.npy"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(Formats, AWriteKeepsLinksAndPermissionsAndClearsAKilledDraft) {
  namespace fs = std::filesystem;
  fs::permissions(folder_.write("real.mtx", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real.mtx", folder_.path() / "link.mtx");
  const fs::path draft = folder_.write(".real.mtx.part", std::string(999, 'x'));
  EXPECT_TRUE(holds(through("link.mtx", ones({1, 1})), {{1}}));
  EXPECT_TRUE(is_symlink(folder_.path() / "link.mtx"));
  EXPECT_EQ(status(folder_.path() / "real.mtx").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_FALSE(exists(draft));
  fs::remove(folder_.path() / "real.mtx");
  through("link.mtx", ones({1, 1}));
  EXPECT_TRUE(exists(folder_.path() / "real.mtx"));
}

TEST_F(Formats, NpyComesInEitherOrderAndByteOrder) {
  EXPECT_TRUE(holds(read_npy("'>i2'", "True, 'shape': (2L, 2L)", {0, 1, 0, 2, 1, 0, -1, -1}),
                    {{1, 256}, {2, -1}}));
  EXPECT_TRUE(holds(read_npy("'<u4'", "False, 'shape': ()", "\xff\xff\xff\xff"), 4294967295));
  const std::string one = "False, 'shape': (1,)";
  EXPECT_REFUSES(IoError, "complex", read_npy("'<c8'", one, "12345678"));
  EXPECT_REFUSES(IoError, "pickled", read_npy("'|O'", one, ""));
  EXPECT_REFUSES(IoError, "2^63", read_npy("'<u8'", one, std::string(8, '\xff')));
  EXPECT_REFUSES(IoError, "more data", read_npy("'|u1'", one, "12"));
  EXPECT_REFUSES(IoError, "holds 1 at most",
                 read_npy("'<f8'", "False, 'shape': (99999999999,)", "1"));
}

TEST_F(Formats, SmtxNamesTheLine) {
  const auto read = [&](const std::string& text) {
    return io::read_matrix(folder_.write("a.smtx", text));
  };
  EXPECT_TRUE(holds(read("2,3, 2\r\n\r\n0 0 2 \r\n2\t0"), {{0, 0, 0}, {1, 0, 1}}));
  EXPECT_REFUSES(IoError, "line 2: the offsets must rise", read("2, 3, 2\n0 3 2\n2 0"));
  EXPECT_REFUSES(IoError, "line 3: a column is 3", read("2, 3, 2\n0 1 2\n3 0"));
  EXPECT_REFUSES(IoError, "line 3: expected 2 numbers", read("2, 3, 2\n0 1 2\n1"));
}

TEST_F(Formats, LibsvmCountsFromZeroOrOne) {
  const io::LibsvmData data =
      libsvm("\xEF\xBB\xBF# note\r\n+1 QID:7 3:1D1 1:0 # why\r\n\r\n-1\tqid:8");
  EXPECT_TRUE(holds(data.features, {{0, 0, 10}, {0, 0, 0}}));
  EXPECT_EQ(data.features.nnz(), 2);
  EXPECT_TRUE(holds(data.labels, {1, -1}));
  EXPECT_TRUE(holds(data.query_ids, {7, 8}));
  EXPECT_TRUE(holds(libsvm("1 1:5\n2 0:4").features, {{0, 5}, {4, 0}}));
  EXPECT_TRUE(holds(libsvm("1 1:5", {true, 3}).features, {{0, 5, 0}}));
  EXPECT_REFUSES(IoError, "line 2: an index is 0", libsvm("1 1:5\n2 0:4", {false}));
  EXPECT_REFUSES(IoError, "line 1: the index 4 lies beyond",
                 libsvm("1 4:5\n1 1:1", {.columns = 3}));
  EXPECT_REFUSES(IoError, "comes twice", libsvm("1 2:5 1:1 2:4"));
  EXPECT_REFUSES(IoError, "starts with its label", libsvm("1:5"));
  EXPECT_REFUSES(IoError, "has a comma", libsvm("1,2 1:5"));
  EXPECT_REFUSES(IoError, "line 2: some lines have a qid", libsvm("1 1:5\n1 qid:1"));
}

TEST_F(Formats, EdgeListsReadAsPeopleSaveThem) {
  for (const char* text :
       {"# a\n0 2 0.5\n2 1 3", "% a\r\nSource\tTarget\tWeight\r\n0\t2\t.5\r\n2\t1\t+3 # b\r\n",
        "\"from\",\"to\",\"w\"\n\"0\",\"2\",\"0.5\",,\n,,\n2 , 1, 3",
        "id,Weight,target,source,kind\n7,0.5,2,0,a\n8,3,1,2,b",
        "First node\tOther node\tDate\tValue\n0\t2\t9\t.5\n2\t1\t9\t3",
        "\tsource\ttarget\tweight\n\t0\t2\t.5\n1\t2\t1\t3", "u;v;w\n0;2;0.25\n2;1;3\n0;2;0.25"}) {
    EXPECT_TRUE(holds(edges(text), {{0, 0, 0.5}, {0, 0, 0}, {0, 3, 0}})) << text;
  }
  EXPECT_EQ(edges("0 3000000000").size(0), 3'000'000'001);
  EXPECT_REFUSES(IoError, "decimals with a point", edges("0 1 0,5"));
  EXPECT_REFUSES(IoError, "decimals with a point", edges("0;1;0,5"));
  EXPECT_REFUSES(IoError, "line 2: there are 3 fields, but line 1 has 2", edges("0 1\n1 2 3"));
  EXPECT_REFUSES(IoError, "what the column 'year' is", edges("source,target,year\n0,1,1999"));
  EXPECT_REFUSES(IoError, "no weight in field 3",
                 edges("source\ttarget\tweight\ttime\n2\t3\t\t16"));
  EXPECT_REFUSES(IoError, "weighted=False", edges("0 1 {'a': 2}"));
  EXPECT_TRUE(holds(io::read_edges(folder_.write("e", "0 1 {'a': 2}"), {.weighted = false}),
                    {{0, 1}, {0, 0}}));
  EXPECT_REFUSES(IoError, "line 2: a spreadsheet has left #N/A", edges("0 1\n#N/A 2"));
  EXPECT_REFUSES(IoError, "line 2: a node is 'ann'", edges("a b\nann bob"));
  EXPECT_REFUSES(IoError, "a node is '-1'", edges("0 -1"));
}

TEST_F(Formats, EdgeListsNameTheirColumnsAndNodes) {
  const auto file = folder_.write("e", "year,to_town,from_town,km\n1999,Bern,\"Zürich, HB\",3\n");
  const io::NamedEdges named = io::read_named_edges(file, {.weight = "km"});
  EXPECT_EQ(named.names, (std::vector<std::string>{"Zürich, HB", "Bern"}));
  EXPECT_TRUE(holds(named.matrix, {{0, 3}, {0, 0}}));
  EXPECT_REFUSES(IoError, "line 2: a node is 'Zürich, HB'", io::read_edges(file, {.weight = "km"}));
  EXPECT_REFUSES(ValueError, "Choose one",
                 io::read_edges(file, {.weighted = false, .weight = "km"}));
  EXPECT_TRUE(holds(
      io::read_edges(folder_.write("e", "1 0 99 5"), {.columns = {"to", "from", "time", "w"}}),
      {{0, 5}, {0, 0}}));
}

TEST_F(Formats, LibsvmLinesMayHaveSeveralLabels) {
  const io::LibsvmData data = libsvm("2,0 qid:4 1:5 # a\n qid:4 2:1\n", {.multilabel = true});
  EXPECT_TRUE(holds(data.features, {{5, 0}, {0, 1}}));
  EXPECT_TRUE(holds(data.labels, {{1, 0, 1}, {0, 0, 0}}));
  EXPECT_REFUSES(IoError, "the class 2 comes twice", libsvm("2,2 1:5", {.multilabel = true}));
}

TEST_F(Formats, ADtypeThatWouldDamageAValueIsRefused) {
  const auto file =
      folder_.write("a.mtx", "%%MatrixMarket matrix array unsigned-integer general\n1 2\n3\n70000");
  EXPECT_TRUE(holds(io::read_matrix(file, {.dtype = int32}), {{3, 70000}}));
  for (const DType dtype : {uint8, float16}) {
    EXPECT_REFUSES(ValueError, "cannot hold the value 70000",
                   io::read_matrix(file, {.dtype = dtype}));
  }
  EXPECT_REFUSES(ValueError, "value 0.5", libsvm("1 1:0.5", {.dtype = int64}));
  EXPECT_REFUSES(IoError, "Unpack it", io::read_matrix(folder_.write("a.tar.gz", "")));
  EXPECT_REFUSES(io::FileNotFoundError, "No such file", io::read_matrix(folder_.path() / "none"));
}

TEST_F(Formats, LimitsAreAdjustable) {
  const Tensor x = zeros({100, 100});
  for (const char* name : {"a.mtx", "a.mtx.gz", "a.npy", "a.npz"}) {
    io::set_limits({.max_bytes = 10'000});
    EXPECT_REFUSES(IoError, "raise max_bytes", through(name, x)) << name;
    io::set_limits({.max_bytes = 50'000});
    EXPECT_TRUE(equal(through(name, x), x));
  }
  io::set_limits({.max_line_bytes = 8});
  EXPECT_TRUE(holds(edges("0 0\r\n0      0\r\n0 0\n"), {{3}}));
  EXPECT_REFUSES(IoError, "line 2: the line is longer than 8", edges("0 0\n0         0\n0 0\n"));
  EXPECT_REFUSES(ValueError, "at least 1", io::set_limits({0}));
}

TEST(Picture, ShadesByDensity) {
  const Tensor a = tensor({{1, 0, 0}, {0, 2, 0}});
  EXPECT_EQ(io::pattern_text(a), "┌───┐\n│█  │\n│ █ │\n└───┘");
  EXPECT_EQ(io::pattern_text(masked::masked_tensor(a, a != 1).t()), "┌──┐\n│ █│\n│██│\n│██│\n└──┘");
  const Tensor huge = sparse_coo_tensor(tensor({{0, 1, 2, 3, 1'999'999'999}, {0, 0, 0, 0, 0}}),
                                        ones(5), {2'000'000'000, 1});
  EXPECT_TRUE(io::pattern_text(huge).starts_with("┌─┐\n│█│\n│ │"));
  EXPECT_TRUE(io::pattern_text(huge).ends_with("│ │\n│░│\n└─┘"));
  EXPECT_NE(io::pattern_svg(a).find("M0 0h1v1h-1zM1 1h1v1h-1z"), std::string::npos);
}

}  // namespace
}  // namespace sievegrad::test
