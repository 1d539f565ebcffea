// What the tokenizer's test files share.
#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <sstream>

#include "flashmoon/error.h"
#include "flashmoon/tokenizer.h"
#include "io/json.h"

namespace flashmoon {

using Ids = std::vector<Token>;

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// Empty if the variable is not set or the file is not there.
inline std::filesystem::path find_file(const char* folder_variable,
                                       const std::filesystem::path& name) {
  const char* folder = std::getenv(folder_variable);
  return folder != nullptr && exists(folder / name) ? folder / name : std::filesystem::path();
}

inline Ids ids_of(const Tokenizer& tokenizer, std::initializer_list<std::string_view> tokens) {
  Ids ids;
  for (const std::string_view token : tokens) ids.push_back(tokenizer.find(token).value());
  return ids;
}

inline void expect_error(const std::function<void()>& action, const std::string& message) {
  EXPECT_THAT(action, testing::ThrowsMessage<Error>(testing::HasSubstr(message)));
}

inline std::string repeat(std::string_view piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

/// Written by tools/make_tokenizer_golden.py.
inline const io::Json& golden() {
  static const io::Json json = io::Json::parse(read_file("tests/tokenizer/golden.json"));
  return json;
}

inline void expect_golden(const Tokenizer& tokenizer, const io::Json& texts,
                          const io::Json& record) {
  ASSERT_FALSE(texts.empty());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    EXPECT_EQ(tokenizer.encode(texts[i].get<std::string>()), record.at("ids").at(i).get<Ids>())
        << texts[i].dump(-1, ' ', true);
  }
  for (const io::Json& pair : record.at("decoded")) {
    EXPECT_EQ(tokenizer.decode(pair[0].get<Ids>()), pair[1].get<std::string>()) << pair[0].dump();
  }
}

/// llama.cpp's texts in an .inp file, against the ids in the .out file beside it.
inline void expect_vectors(const Tokenizer& tokenizer, std::filesystem::path path) {
  const std::string texts = read_file(path);
  std::ifstream expected(path.replace_extension(".out"));
  const std::string_view separator = "\n__ggml_vocab_test__\n";
  std::size_t start = 0;
  int count = 0;
  for (std::string line; std::getline(expected, line); ++count) {
    const std::string text = texts.substr(start, texts.find(separator, start) - start);
    start += text.size() + separator.size();
    std::istringstream numbers(line);
    const Ids ids(std::istream_iterator<Token>(numbers), {});
    EXPECT_EQ(tokenizer.encode(text, false), ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), text);
  }
  EXPECT_GE(count, 45);
}

}  // namespace flashmoon
