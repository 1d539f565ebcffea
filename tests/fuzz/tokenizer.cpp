// The input is a tokenizer.json or a GGUF file's metadata as JSON, and then a text. The text also
// goes through a tokenizer that has a token for every byte, which must give it back.
#include "flashmoon/tokenizer.h"

#include <fstream>

#include "io/json.h"
#include "support.h"
#include "text/tokenizer/access.h"
#include "text/tokenizer/gguf_tokenizer.h"

namespace flashmoon::fuzz {
namespace {

const Tokenizer& lossless() {
  static const Tokenizer tokenizer = [] {
    io::Json file = io::Json::parse(std::ifstream("tests/model/golden/qwen3/tokenizer.json"));
    file["normalizer"] = nullptr;
    return Tokenizer(file.dump());
  }();
  return tokenizer;
}

/// The text's bytes serve as ids too, which end characters half-way and may have no token.
void encode_and_decode(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> ids;
  for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte));
  check(is_utf8(tokenizer.decode(ids)), "decoding split a character");
  tokenizer.find(text);
  check(is_utf8(tokenizer.decode(tokenizer.encode(text), false)), "decoding split a character");
}

}  // namespace

void run(std::string_view input) {
  const std::string_view file = take_part(input);
  accepted([&] { encode_and_decode(Tokenizer(file), input); });
  accepted([&] {
    const text::TokenizerConfig llama(R"({"tokenizer_class": "LlamaTokenizer"})");
    encode_and_decode(detail::TokenizerAccess::make(text::TokenizerFile(file), llama), input);
  });
  accepted([&] {
    const io::Json metadata = io::parse_json(file, "the metadata");
    encode_and_decode(text::read_gguf_tokenizer(metadata, check_message).tokenizer, input);
  });
  const bool encoded = accepted([&] {
    check(lossless().decode(lossless().encode(input, false), false) == input, "the text changed");
  });
  check(encoded == is_utf8(input), "exactly the valid texts must be encoded");
}

}  // namespace flashmoon::fuzz
