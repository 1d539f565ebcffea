// The input is one of a model's JSON files, and then two bytes: which of the tests' tiny models to
// take, and which of its files to replace. A model that still loads must also run.
#include <array>
#include <cmath>

#include "flashmoon/chat.h"
#include "llm/families/family.h"
#include "support.h"

namespace flashmoon::fuzz {
namespace {

constexpr std::array kModels{"gemma3",        "gemma4",     "llama3", "mistral", "phi3",
                             "qwen2-sharded", "qwen2-yarn", "qwen3",  "qwen3.5", "smollm3"};
constexpr std::array<std::string_view, 4> kFiles{"config.json", "generation_config.json",
                                                 "tokenizer_config.json",
                                                 "model.safetensors.index.json"};

class Text final : public File {
 public:
  explicit Text(std::string_view text) : text_(text) {}

  std::int64_t size() const override { return std::ssize(text_); }
  void read(std::int64_t offset, std::span<std::byte> bytes) const override {
    text_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), offset);
  }

 private:
  std::string_view text_;
};

/// Far more configs pass than fit the tiny models' weights.
void check_config(std::string_view text) {
  const llm::Config config = llm::parse_config(text);
  const auto is_finite = [](double value) { return std::isfinite(static_cast<float>(value)); };
  check(std::ranges::all_of(config.rotations[0].frequencies, is_finite) &&
            is_finite(config.rotations[0].factor) && is_finite(1 / config.epsilon),
        "the config gives numbers that f32 cannot hold");
}

void load_and_run(const std::filesystem::path& folder, std::string_view replaced,
                  std::string_view text) {
  const ModelFiles originals = folder_files(folder);
  const ModelFiles files = [&](std::string_view name, bool required) {
    const std::filesystem::path path = (folder / name).lexically_normal();
    check(path.parent_path() == folder && path.filename() == name,
          "a name leads out of the folder");
    return name == replaced ? std::make_shared<Text>(text) : originals(name, required);
  };
  const Model model(files, {.threads = 1, .on_warning = check_message});
  for (const Token token : Sequence(model).generate({{5, 6}}, {.max_tokens = 2}).ids) {
    check(token >= 0 && token < 1000, "a sampled token is outside the vocabulary");
  }
  Chat(model).prompt_for("Hi");
}

}  // namespace

void run(std::string_view input) {
  const std::string_view text = take_part(input);
  const auto choice = [&](std::size_t at, const auto& options) {
    return options[(at < input.size() ? static_cast<std::uint8_t>(input[at]) : 0) % options.size()];
  };
  const std::string_view file = choice(1, kFiles);
  if (file == "config.json" && !accepted([&] { check_config(text); })) return;
  const std::filesystem::path golden = "tests/model/golden";
  accepted([&] { load_and_run(golden / choice(0, kModels), file, text); });
}

}  // namespace flashmoon::fuzz
