#include "io/same_bits.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

using io::Dict;
using io::List;
using io::Value;

class Save : public testing::Test {
 protected:
  Value through(const Value& value) const {
    save(value, folder_.path() / "a");
    return load(folder_.path() / "a", {test_device()});
  }
  Value load_bytes(const std::string& bytes) const { return load(folder_.write("b", bytes)); }
  Value load_foreign(const std::string& header, const std::string& data) const {
    const std::size_t length = header.size();
    return load_bytes(std::string(reinterpret_cast<const char*>(&length), 8) + header + data);
  }

  ScratchFolder folder_;
};

TEST_F(Save, RandomTensorsOfEveryLayoutComeBack) {
  manual_seed(2);
  std::map<std::string, Tensor> saved;
  const auto add = [&](const Tensor& x) {
    for (const Tensor& form : {x, transpose(x, 0, 1), masked::masked_tensor(x, x > 1)}) {
      saved[std::to_string(saved.size())] = form;
    }
  };
  for (const DType dtype : {boolean, int8, int64, float16, bfloat16, float64}) {
    for (const Shape& shape : {Shape{4, 6}, {0, 6}, {2, 4, 6}}) {
      const Tensor x = (3 * relu(randn(shape, on_device()))).to(dtype);
      add(x);
      for (const Layout layout : {sparse_coo, sparse_csr, sparse_csc}) add(x.to_sparse(layout));
      add(x.to_sparse_bsr({2, 3}));
      add(x.to_sparse(sparse_bsc, {Shape{2, 2}, x.dim() - 2}));
      add(x.to_sparse(sparse_coo, {.dense_dim = 1}));
    }
  }
  add(sparsity::prune(randn({3, 12}, on_device()), 0.5, {sparse_semi_structured}));
  saved["transposed first"] =
      sparsity::prune(randn({3, 12}, on_device()), 0.5, {sparse_semi_structured}).t();
  saved["scalar"] = real(NAN);
  saved["narrow"] =
      sparse_csr_tensor(tensor({0, 1}, {int32}), tensor({1}, {int32}), ones(1), {1, 2});
  const auto loaded = through(saved).tensors();
  ASSERT_EQ(loaded.size(), saved.size());
  for (const auto& [name, x] : saved) EXPECT_TRUE(same_bits(loaded.at(name), x));
}

TEST_F(Save, SharesWhatWasShared) {
  const Tensor a =
      sparse::random({100, 100}, 0.5, {.device = test_device(), .requires_grad = true});
  const auto size_of = [&](const Value& value) {
    through(value);
    return folder_.read("a").size();
  };
  EXPECT_LT(size_of(List{a, a, a * 2, (a * 3).t()}), size_of(a) + 8 * a.nnz() + 1000);
  const Value loaded = through(List{a, a, a * 2});
  EXPECT_TRUE(loaded.items()[0].as_tensor().is_same(loaded.items()[1].as_tensor()));
  EXPECT_TRUE(loaded.items()[0].as_tensor().requires_grad());
  const std::int64_t before = memory_stats().allocated;
  const Value again = load(folder_.path() / "a");
  EXPECT_EQ(memory_stats().allocated - before, a.nbytes() + 4 * a.nnz());
}

TEST_F(Save, KeepsPlainValuesAndNamesThatClash) {
  const Tensor x = sparse_leaf({{0, 1}});
  const Value loaded = through(Dict{{"z", List{Value(), true, -0.0, -INFINITY, 3.0, "é\n\""}},
                                    {7, Value::tuple({UINT64_MAX, INT64_MIN})},
                                    {"7", x},
                                    {"7.values", real({5})},
                                    {"__metadata__", real({6})}});
  const List& plain = loaded.entries()[0].second.items();
  EXPECT_EQ(plain[0].kind(), Value::Kind::None);
  EXPECT_TRUE(plain[1].as_bool() && std::signbit(plain[2].as_real()));
  EXPECT_EQ(plain[3].as_real(), -INFINITY);
  EXPECT_EQ(plain[4].kind(), Value::Kind::Real);
  EXPECT_EQ(plain[5].as_text(), "é\n\"");
  EXPECT_EQ(loaded.at(7).items()[0].as_unsigned(), UINT64_MAX);
  EXPECT_EQ(loaded.at(7).items()[1].as_int(), INT64_MIN);
  EXPECT_TRUE(same_bits(loaded.at("7").as_tensor(), x));
  EXPECT_TRUE(
      holds(loaded.at("7.values").as_tensor() + loaded.at("__metadata__").as_tensor(), {11}));
  EXPECT_REFUSES(ValueError, "expected text, but found a tuple", loaded.at(7).as_text());
  EXPECT_REFUSES(ValueError, "not UTF-8", through("\xff"));
  EXPECT_REFUSES(ValueError, "key 1 twice", through(Dict{{1, 1}, {1, 2}}));
  Value deep = 1;
  for (int depth = 0; depth < 64; ++depth) deep = Dict{{"a", deep}};
  EXPECT_TRUE(through(deep).contains("a"));
  EXPECT_REFUSES(ValueError, "over 64 deep", through(List{deep}));
}

TEST_F(Save, RefusesEveryTruncationAndFlippedByte) {
  const Tensor x = tensor({{0.0, 1.5}, {2.0, 0.0}}).to_sparse_csr();
  save(Dict{{"w", masked::masked_tensor(x, x > 1.7)}, {"b", tensor({1, 2})}, {"step", 3}},
       folder_.path() / "a");
  const std::string whole = folder_.read("a");
  for (std::size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(load_bytes(whole.substr(0, at)), IoError) << at;
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    try {
      load_bytes(flipped);
      ADD_FAILURE() << "byte " << at << " of " << whole;
    } catch (const IoError& error) {
      EXPECT_NE(std::string(error.what()).find(folder_.path() / "b"), std::string::npos);
    }
  }
}

TEST_F(Save, RefusesANewerVersionByName) {
  through(1);
  std::string bytes = folder_.read("a");
  bytes[bytes.find("version\":\"1") + 10] = '2';
  EXPECT_REFUSES(IoError, "format version '2', and this sievegrad reads up to 1",
                 load_bytes(bytes));
}

TEST_F(Save, LoadsOtherProgramsFiles) {
  const auto entry = [](const std::string& type, const std::string& shape,
                        const std::string& offsets) {
    return R"({"__metadata__":{"format":"pt"},"a":{"dtype":")" + type + R"(","shape":)" + shape +
           R"(,"data_offsets":)" + offsets + "}}";
  };
  EXPECT_TRUE(holds(load_foreign(entry("I16", "[2]", "[0,4]"), {1, 0, -1, -1}).at("a").as_tensor(),
                    {1, -1}));
  EXPECT_REFUSES(IoError, "'F8_E4M3'", load_foreign(entry("F8_E4M3", "[1]", "[0,1]"), "a"));
  EXPECT_REFUSES(IoError, "leave a gap", load_foreign(entry("U8", "[1]", "[1,2]"), "ab"));
  EXPECT_REFUSES(IoError, "holds 1 at most",
                 load_foreign(entry("F64", "[99999999999]", "[0,1]"), "a"));
  EXPECT_REFUSES(IoError, "nested too deeply", load_foreign(std::string(9999, '['), ""));
  EXPECT_REFUSES(IoError, "zip archive", load_bytes("PK\3\4 and so on"));
}

struct RewiredRun {
  explicit RewiredRun(std::int64_t width)
      : layer(6, width, {.sparsity = 0.5, .device = test_device()}),
        optimizer(layer.parameters(), {.lr = 0.1}),
        rates(optimizer, 9),
        rigl(layer, optimizer, {.interval = 2}) {}

  io::Training training() { return {&layer, &optimizer, &rates, &rigl}; }
  void take_steps(int count) {
    for (; count > 0; --count) {
      optimizer.zero_grad();
      sum(square(layer(randn({3, 6}, on_device(float32))) - 1)).backward();
      optimizer.step();
      rates.step();
      rigl.step();
    }
  }

  nn::SparseLinear layer;
  optim::Adam optimizer;
  optim::lr_scheduler::CosineAnnealingLR rates;
  sparsity::RigL rigl;
};

TEST_F(Save, ACheckpointGoesOnToTheSameBits) {
  RewiredRun first(4);
  first.take_steps(3);
  const Value saved = through(io::checkpoint(first.training()));
  first.take_steps(4);
  RewiredRun second(4);
  io::restore(second.training(), saved);
  second.take_steps(4);
  EXPECT_TRUE(same_bits(second.layer.weight(), first.layer.weight()));
  RewiredRun other(5);
  EXPECT_REFUSES(ValueError, "'bias' is strided [4] in the state, but strided [5]",
                 io::restore(other.training(), saved));
  EXPECT_EQ(other.rates.last_epoch(), 0);
}

}  // namespace
}  // namespace sievegrad::test
