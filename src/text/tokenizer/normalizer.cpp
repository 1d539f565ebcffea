#include "text/tokenizer/normalizer.h"

#include "core/message.h"
#include "text/tokenizer/unicode.h"

namespace flashmoon::text {
namespace {

// NFC can triple a text, as can the mark that stands for a space. Unbounded, a few steps could
// make it any length.
constexpr std::uint64_t kMaxGrowth = 4;

}  // namespace

Replacement Replacement::read(const Setting& step) {
  if (step["pattern"]["String"].is_null()) step["pattern"].refuse();
  Replacement replacement{step["pattern"]["String"].snippet(), step["content"].snippet(0)};
  if (replacement.to.size() > kMaxGrowth * replacement.from.size()) {
    step["content"].refuse(concat("which is over ", kMaxGrowth, " times as long as the pattern"));
  }
  return replacement;
}

std::string Replacement::apply(std::string_view text) const {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result += text;
  return result;
}

Normalizer::Normalizer(const Setting& normalizer) {
  for (const Setting& step : normalizer.steps("normalizers")) {
    const Setting type = step["type"];
    if (type.is("NFC")) {
      steps_.push_back({Step::Kind::nfc, {}});
    } else if (type.is("Prepend")) {
      steps_.push_back({Step::Kind::prepend, {"", step["prepend"].snippet(0)}});
    } else if (type.is("Replace")) {
      steps_.push_back({Step::Kind::replace, Replacement::read(step)});
    } else {
      type.refuse();
    }
  }
}

std::string_view Normalizer::apply(std::string_view text, std::string& storage) const {
  const std::size_t bytes = text.size();
  const std::uint64_t limit = kMaxGrowth * (bytes + 16);
  for (const auto& [kind, strings] : steps_) {
    if (text.empty()) break;
    storage = kind == Step::Kind::nfc       ? to_nfc(text)
              : kind == Step::Kind::prepend ? concat(strings.to, text)
                                            : strings.apply(text);
    text = storage;
    require(text.size() <= limit, "the tokenizer's normalizer turns ", bytes, " bytes into ",
            text.size(), ", and the limit is ", limit);
  }
  return text;
}

}  // namespace flashmoon::text
