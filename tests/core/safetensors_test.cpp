#include "io/safetensors.h"

#include "support/support.h"

namespace flashmoon::test {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

std::string entry(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return std::string("\"") + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape +
         R"(,"data_offsets":)" + offsets + "}";
}

std::string refusal_of(const std::string& bytes) {
  const TemporaryFolder folder;
  return error_of([&] { io::SafetensorsFile(folder.write("bad", bytes)).at("a"); });
}

TEST(Safetensors, ReadsWhatItWrote) {
  const TemporaryFolder folder;
  const Tensor a = random_tensor(DType::bf16, {3, 5}, 1);
  const Tensor b = tensor_of({2}, {7, -1}, DType::i64);
  io::write_safetensors(folder.path() / "t", {{"a", a}, {"b", b}});
  const io::SafetensorsFile file(folder.path() / "t");
  EXPECT_EQ(file.at("a").dtype, DType::bf16);
  EXPECT_EQ(max_error(file.at("a"), a), 0);
  EXPECT_EQ(max_error(file.at("b"), b), 0);
  EXPECT_FALSE(file.find("c"));
}

TEST(Safetensors, TakesUnalignedEmptyAndScalarTensors) {
  const TemporaryFolder folder;
  const std::string header = "{" + entry("odd", "U8", "[1]", "[0,1]") + "," +
                             entry("empty", "F32", "[0,3]", "[1,1]") + "," +
                             entry("scalar", "F32", "[]", "[1,5]") + "}";
  const io::SafetensorsFile file(
      folder.write("t", file_of(header, std::string("x\0\0\x80\x3f", 5))));
  EXPECT_THAT(values_of(file.at("scalar")), testing::ElementsAre(1));
  EXPECT_EQ(file.at("empty").elements(), 0);
  EXPECT_ERROR(file.at("odd"), "unsupported dtype U8");
}

TEST(Safetensors, NamesWhatIsWrong) {
  const std::string a = entry("a", "F32", "[1]", "[0,4]");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "only 0 bytes"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html><html>", "HTML page"},
      {std::string("\0\0\0\x10\0\0\0\0{}", 10), "the limit is 16777216"},
      {file_of("{" + a + "}", "").substr(0, 20), "cut short"},
      {file_of("{" + a + "}", "123"), "cut short"},
      {file_of("{" + a + "}", "12345"), "1 bytes after its last tensor"},
      {file_of("{" + a + "," + entry("b", "F32", "[1]", "[2,6]") + "}", "123456"), "overlaps"},
      {file_of("{" + entry("a", "F32", "[1]", "[1,5]") + "}", "12345"), "hole"},
      {file_of("{" + entry("a", "F32", "[4294967296,4294967296]", "[0,0]") + "}", ""),
       "shape need"},
      {file_of("{" + entry("a", "F32", "[-1]", "[0,4]") + "}", "1234"), "lacks a valid"},
      {file_of("{\"a\":", ""), "not valid JSON"},
      {file_of(std::string(100'000, '[') + std::string(100'000, ']'), ""), "nests deeper"},
      {file_of(std::string("{}\0hidden", 9), ""), "byte 2 is NUL"},
      {file_of(R"({"__metadata__": ["a"]})", ""), "__metadata__ is not a JSON object"},
      {file_of(R"({"__metadata__": {"a": 1}})", ""), "metadata 'a' is not a string"},
      {file_of(R"({"\u001b[2J\u009b)" + std::string(999, 'a') + R"(": 1})", ""),
       R"(tensor '\x1b[2J\x9b)" + std::string(94, 'a') + "...' lacks"},
      {file_of("{\"\xFF", ""), "ill-formed UTF-8 byte; last read: '\"\uFFFD'"},
      {file_of(R"({"__metadata__": null}  )", ""), "no tensor 'a'"}};
  for (const auto& [bytes, cause] : cases)
    EXPECT_THAT(refusal_of(bytes), testing::HasSubstr(cause));
}

}  // namespace
}  // namespace flashmoon::test
