#include <zlib.h>

#include <sstream>

#include "support/checks.h"
#include "support/files.h"

namespace sievegrad::test {
namespace {

using namespace std::string_literals;

class Idx : public testing::Test {
 protected:
  Tensor read(const std::string& bytes) const { return io::read_idx(folder_.write("file", bytes)); }

  std::string gzipped(const std::string& bytes) const {
    const std::filesystem::path path = folder_.path() / "packed";
    gzFile file = gzopen(path.c_str(), "wb");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    gzclose(file);
    std::ostringstream packed;
    packed << std::ifstream(path).rdbuf();
    return packed.str();
  }

  ScratchFolder folder_;
  const std::string matrix_ = idx_bytes(0x08, {2, 2}, "\x00\x01\x80\xff"s);
};

TEST_F(Idx, ReadsEveryElementTypeGzippedOrNot) {
  EXPECT_TRUE(holds(read(matrix_), {{0, 1}, {128, 255}}));
  EXPECT_TRUE(holds(read(gzipped(matrix_)), {{0, 1}, {128, 255}}));
  EXPECT_TRUE(holds(read(idx_bytes(0x09, {1}, "\xfe")), {-2}));
  EXPECT_TRUE(holds(read(idx_bytes(0x0B, {2}, "\xff\xfe\x01\x00"s)), {-2, 256}));
  EXPECT_TRUE(holds(read(idx_bytes(0x0C, {1}, "\x00\x01\x00\x02"s)), {65538}));
  EXPECT_TRUE(holds(read(idx_bytes(0x0D, {1}, "\x3f\xc0\x00\x00"s)), {1.5}));
  EXPECT_TRUE(holds(read(idx_bytes(0x0E, {}, "\xc0\x04\0\0\0\0\0\0"s)), -2.5));
  EXPECT_EQ(read(idx_bytes(0x08, {0, 5}, "")).shape(), Shape({0, 5}));
}

TEST_F(Idx, ReadsMoreThanItsFirstBuffer) {
  const Tensor x = read(gzipped(idx_bytes(0x08, {5'000'001}, std::string(5'000'000, 1) + "\x07")));
  EXPECT_EQ(sum(x).item(), 5'000'007);
}

TEST_F(Idx, RefusesEveryTruncation) {
  for (const std::string& bytes : {matrix_, gzipped(matrix_)}) {
    for (std::size_t length = 0; length < bytes.size(); ++length) {
      EXPECT_REFUSES(IoError, "file is not a whole IDX file", read(bytes.substr(0, length)))
          << length;
    }
  }
}

TEST_F(Idx, NamesTheDamage) {
  std::string flipped = gzipped(matrix_);
  flipped[flipped.size() - 6] ^= 1;
  EXPECT_REFUSES(IoError, "corrupt", read(flipped));
  EXPECT_REFUSES(IoError, "two zero bytes", read("<html>"));
  EXPECT_REFUSES(IoError, "type 0x07", read(idx_bytes(0x07, {1}, "a")));
  EXPECT_REFUSES(IoError, "more data than", read(matrix_ + "a"));
  EXPECT_REFUSES(IoError, "but it holds 1", read(idx_bytes(0x08, {1U << 30, 1U << 30}, "a")));
  EXPECT_REFUSES(IoError, "more than any file", read(idx_bytes(0x08, {~0U, ~0U, ~0U}, "")));
  EXPECT_REFUSES(IoError, "No such file", io::read_idx(folder_.path() / "missing"));
  EXPECT_REFUSES(IoError, "Is a directory", io::read_idx(folder_.path()));
}

}  // namespace
}  // namespace sievegrad::test
