#include "io/gguf.h"

#include "support/gguf_writer.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

using Gguf = GgufWriter;

std::optional<io::GgufHeader> header_in(std::string_view start, int64_t file_size) {
  return io::GgufHeader::parse(std::as_bytes(std::span(start)), file_size, "a.gguf");
}

io::GgufHeader header_in(const std::string& file) {
  return header_in(file, std::ssize(file)).value();
}

void expect_gguf_refused(const std::string& start, const std::string& cause, int64_t size = -1) {
  const std::string error =
      error_of([&] { header_in(start, size < 0 ? std::ssize(start) : size); });
  EXPECT_NE(error.find(cause), std::string::npos) << cause << " is not in: " << error;
  EXPECT_NE(error.find("a.gguf"), std::string::npos) << error;
}

Gguf with_every_type() {
  const std::string words = Gguf::array(Gguf::kString, 2, Gguf::string("a") + Gguf::string("\xFF"));
  return Gguf()
      .set("u8", 0, "\xFF")
      .set("i8", 1, "\xFF")
      .set("u16", 2, "\xFE\xFF")
      .set("i16", 3, "\xFE\xFF")
      .set("u32", 0xFFFFFFFD)
      .set("i32", 5, bytes_of_number(7))
      .set("f32", 6, bytes_of_number(0.5F))
      .set("bool", 7, "\1")
      .set("text", Gguf::kString, Gguf::string("é"))
      .set("nested", Gguf::kArray, Gguf::array(Gguf::kArray, 2, words + Gguf::array(0, 0, "")))
      .set("u64", 10, bytes_of_number(UINT64_MAX))
      .set("i64", 11, bytes_of_number(INT64_MIN))
      .set("f64", 12, bytes_of_number(0.1))
      .tensor("matrix", {256, 3}, 12, 64)
      .tensor("scalar", {});
}

TEST(GgufHeaders, GiveValuesOfEveryTypeAndTensorsOutermostFirst) {
  const io::GgufHeader header = header_in(with_every_type().bytes());
  const io::Json nested = io::Json::array({io::Json::array({"a", "\xFF"}), io::Json::array()});
  const io::Json expected{
      {"u8", 255},         {"i8", -1},         {"u16", 65534}, {"i16", -2},   {"u32", 0xFFFFFFFD},
      {"i32", 7},          {"f32", 0.5},       {"bool", true}, {"text", "é"}, {"nested", nested},
      {"u64", UINT64_MAX}, {"i64", INT64_MIN}, {"f64", 0.1}};
  EXPECT_TRUE(header.metadata() == expected) << io::excerpt_of(header.metadata());
  EXPECT_TRUE(header.metadata()["i32"].is_number_unsigned());
  const io::GgufTensor& matrix = header.tensors().at("matrix");
  EXPECT_EQ(matrix.shape, (std::vector<int64_t>{3, 256}));
  EXPECT_EQ(matrix.type, 12U);
  EXPECT_EQ(matrix.offset, (header.bytes() + 31) / 32 * 32 + 64);
  EXPECT_TRUE(header.tensors().at("scalar").shape.empty());
}

TEST(GgufHeaders, HonourTheAlignment) {
  Gguf file = Gguf{.version = 2}.set("general.alignment", 4096).tensor("a", {1}, 0, 4096);
  EXPECT_EQ(header_in(file.bytes()).tensors().at("a").offset, 8192);
  expect_gguf_refused(file.tensor("b", {1}, 0, 32).bytes(), "no multiple of 4096");
  for (const std::uint32_t alignment : {0, 24}) {
    expect_gguf_refused(Gguf().set("general.alignment", alignment).bytes(), "power of two");
  }
}

TEST(GgufHeaders, AskForMoreOrAreCutShortAtEveryByte) {
  const std::string file = with_every_type().bytes();
  for (std::size_t length = 4; length < file.size(); ++length) {
    EXPECT_FALSE(header_in(file.substr(0, length), 1 << 20));
    expect_gguf_refused(file.substr(0, length), "cut short");
  }
  EXPECT_TRUE(header_in(file, 1 << 20));
}

TEST(GgufHeaders, NameWhatAFileIsInstead) {
  expect_gguf_refused("", "is empty");
  expect_gguf_refused("version https://git-lfs.github.com/spec/v1", "Git LFS pointer");
  expect_gguf_refused("<!doctype html>", "HTML page");
  expect_gguf_refused("tjgg\3", "GGML file");
  expect_gguf_refused(bytes_of_number<int64_t>(6) + R"({"a":1})", "safetensors file");
  expect_gguf_refused("\x1b[2Jabcdef", "starts with '\\x1b[2Jabcd");
  expect_gguf_refused(Gguf{.version = 1}.bytes(), "version 1");
  expect_gguf_refused(Gguf{.version = 4}.bytes(), "version 4");
  expect_gguf_refused(Gguf{.version = 3 << 24}.bytes(), "big-endian");
}

TEST(GgufHeaders, AreRefusedIfTheyAreUnsound) {
  expect_gguf_refused(Gguf().set("a", 1).set("a", 1).bytes(), "'a' comes twice");
  expect_gguf_refused(Gguf().tensor("a", {}).tensor("a", {}).bytes(), "'a' comes twice");
  expect_gguf_refused(Gguf().set("a", 13, "").bytes(), "unknown type 13");
  expect_gguf_refused(Gguf().tensor("a", {1, 1, 1, 1, 1}).bytes(), "5 axes");
  expect_gguf_refused(Gguf().tensor("a", {1 << 30, 0, 1 << 30}).bytes(), "too large");
  expect_gguf_refused(Gguf().tensor("a", {1}, 0, UINT64_MAX - 31).bytes(), "too large");
}

TEST(GgufHeaders, AreRefusedPastALimitFromTheirFirstBytes) {
  const auto expect_refused = [](const std::string& start, const std::string& cause) {
    expect_gguf_refused(start + std::string(64, '\0'), cause, int64_t{1} << 40);
  };
  const auto holding = [](std::uint32_t type, const std::string& value) {
    return Gguf().set("a", type, value).bytes();
  };
  const std::string many = bytes_of_number<int64_t>(65'537);
  expect_refused(Gguf().bytes().replace(8, 8, many), "65537 tensors");
  expect_refused(Gguf().bytes().replace(16, 8, many), "65537 keys");
  expect_refused(holding(Gguf::kString, bytes_of_number<int64_t>(64 << 20)), "67108864 bytes");
  expect_refused(holding(Gguf::kString, bytes_of_number(UINT64_MAX)), "cut short or damaged");
  expect_refused(holding(Gguf::kArray, Gguf::array(0, 1 << 22, "")), "4194304 values");
  std::string nested = Gguf::array(0, 0, "");
  for (int depth = 1; depth < 5; ++depth) nested = Gguf::array(Gguf::kArray, 1, nested);
  expect_refused(holding(Gguf::kArray, nested), "deeper than 4");
}

}  // namespace
}  // namespace flashmoon::test
